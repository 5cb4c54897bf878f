#include "worker/engine/run_inputs.h"

#include "common/status.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/engine/cache_fill.h"
#include "worker/engine/feed.h"
#include "worker/engine/prompts.h"
#include "worker/engine/sample_fields.h"
#include "worker/engine/tf32.h"
#include "worker/report/rank_status.h"

namespace vtrain::engine {
namespace {

std::unique_ptr<InputCache> CacheOf(const TrainingContext& context, const Inputs& inputs) {
  if (inputs.cache.empty() || inputs.encoders.empty()) return nullptr;
  return std::make_unique<InputCache>(
      inputs, &context.files, [&context](const std::string& text) { context.events.Notice(text); });
}

}  // namespace

absl::StatusOr<checkpoint::Snapshot> Resumed(const checkpoint::RunFolder& run,
                                             const StartingPoint& start) {
  const std::string folder = start.checkpoint_step > 0
                                 ? run.Checkpoint(start.checkpoint_step).string()
                                 : start.pinned_spec.resume_from().checkpoint();
  if (folder.empty()) return checkpoint::Snapshot();
  VT_ASSIGN_OR_RETURN(checkpoint::Snapshot state, checkpoint::Load(folder));
  state.parts.clear();
  return state;
}

RunInputs::RunInputs(const TrainingContext& context)
    : context_(context),
      inputs_(context.recipe.Needs()),
      encoders_(context.group.device()),
      cache_(CacheOf(context, inputs_)),
      batcher_(inputs_, encoders_, cache_.get()) {}

absl::Status RunInputs::Open() {
  if (!inputs_.prepare) return absl::OkStatus();
  report::Enter(v1::ACTIVITY_LOADING_WEIGHTS);
  return inputs_.prepare(context_.stop_requested);
}

absl::Status RunInputs::Prepare(const StartingPoint& start, const dataset::Planner& planner,
                                int64_t total_steps) {
  VT_ASSIGN_OR_RETURN(const std::string captions,
                      CheckSamples(inputs_, start.catalogs.train, start.catalogs.validation));
  if (!captions.empty() && context_.group.rank() == 0) context_.events.Notice(captions);
  // Only rounds have notes, and other summaries plan a whole epoch.
  if (context_.group.rank() == 0 &&
      context_.spec.data().length_order() == v1::LENGTH_ORDER_ROUNDS) {
    for (const std::string& note : planner.Summary().notes) context_.events.Notice(note);
  }
  AllowTf32(context_.spec.train().tf32(), context_.group.device());
  const checkpoint::RunFolder run(context_.spec.output());
  const std::filesystem::path staging = run.Staging(start.attempt);
  encoders_.set_listener([this, staging](const Encoder& encoder, const std::string& remark) {
    // Only one rank can make the folder.
    if (context_.files.MakeFolder(staging / ("remark-" + encoder.field)).ok()) {
      context_.events.Notice(remark);
    }
  });
  report::Enter(v1::ACTIVITY_LOADING_WEIGHTS);
  VT_ASSIGN_OR_RETURN(const checkpoint::Snapshot resumed,
                      inputs_.encoders.empty() ? checkpoint::Snapshot() : Resumed(run, start));
  fingerprints_ = EncoderFingerprints(resumed.counters);
  VT_RETURN_IF_ERROR(fingerprints_.Check(inputs_, context_.stop_requested));
  if (cache_) {
    const Remainder remainder{start.catalogs, planner, resumed.data_position,
                              total_steps - resumed.step};
    VT_RETURN_IF_ERROR(FillCache(context_, inputs_, remainder, staging, encoders_, *cache_));
  }
  report::Enter(v1::ACTIVITY_LOADING_WEIGHTS);
  if (!cache_) {
    encoders_.set_resident(true);
    for (const Encoder& encoder : inputs_.encoders) {
      VT_RETURN_IF_ERROR(encoders_.Load(encoder, context_.stop_requested));
    }
  }
  // Files that could not be had before may have been since.
  VT_RETURN_IF_ERROR(fingerprints_.Check(inputs_, context_.stop_requested));
  media::DecoderPool decoders(DecodingOf(context_.spec.data(), context_.programs));
  VT_ASSIGN_OR_RETURN(const auto prompts, EncodePrompts(inputs_, encoders_, cache_.get(), decoders,
                                                        context_.stop_requested));
  if (cache_) encoders_.Unload();
  context_.recipe.TakePrompts(prompts);
  return absl::OkStatus();
}

}  // namespace vtrain::engine
