#include "worker/engine/evaluator.h"

#include <algorithm>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "common/status.h"
#include "worker/data/prefetcher.h"

namespace vtrain::engine {
namespace {

void SetTraining(Recipe& recipe, bool training) {
  for (const Part& part : recipe.Parts()) part.module->SetTraining(training);
}

at::Tensor HostLongs(at::IntArrayRef values) {
  return at::tensor(values, at::device(at::kCPU).dtype(at::kLong));
}

}  // namespace

Evaluator::Evaluator(data::ClipReader& reader, std::vector<dataset::Clip> clips, int64_t samples,
                     report::EventSink& events)
    : reader_(reader), clips_(std::move(clips)), events_(events) {
  samples = std::min(samples, std::ssize(clips_));
  for (int64_t i = 0; i < samples; ++i) {
    sample_of_clip_[(2 * i + 1) * std::ssize(clips_) / (2 * samples)] = i;
  }
}

double Evaluator::fps() const {
  if (clips_.empty()) return 0;
  const auto& [item, window] = clips_.front();
  return (window.fps.numerator > 0 ? window.fps.value() : reader_.catalog().items()[item].fps) /
         window.stride;
}

std::optional<EvaluationResult> Evaluator::Run(Recipe& recipe, parallel::Sharder& sharder,
                                               const parallel::Group& group,
                                               const Recipe::Cancelled& cancelled) {
  const Tally tally = ScoreOwnClips(recipe, sharder, group, cancelled);
  if (tally.cancelled) return std::nullopt;
  EvaluationResult result{.clips = group.SumOnHost(HostLongs({tally.clips})).item<int64_t>()};
  const at::Tensor sums = group.SumOnHost(tally.scores.cpu());
  for (int64_t i = 0; const Score& score : recipe.Scores()) {
    result.mean_scores[score.name] = sums[i++].item<double>() / static_cast<double>(result.clips);
    result.settings[score.name] = score.settings;
  }
  result.samples = GatherSamples(tally, group);
  return result;
}

Evaluator::Tally Evaluator::ScoreOwnClips(Recipe& recipe, parallel::Sharder& sharder,
                                          const parallel::Group& group,
                                          const Recipe::Cancelled& cancelled) {
  const at::NoGradGuard no_grad;
  SetTraining(recipe, false);
  const absl::Cleanup restore = [&] { SetTraining(recipe, true); };
  const auto clip_number = [&](int64_t i) { return group.rank() + i * group.size(); };
  const int64_t own = (std::ssize(clips_) - group.rank() + group.size() - 1) / group.size();
  data::Prefetcher<absl::StatusOr<data::Batch>> batches(
      own, {}, [&](int64_t i) -> absl::StatusOr<data::Batch> {
        const dataset::Clip& clip = clips_[clip_number(i)];
        const at::Tensor video = data::NewClips(1, clips_.front().window);
        const absl::Status read = quarantined_.contains(clip.item)
                                      ? absl::AbortedError("its file is quarantined")
                                      : reader_.Read(clip, video[0]);
        TORCH_CHECK(!absl::IsInternal(read), read.message());
        if (absl::IsAborted(read)) quarantined_.insert(clip.item);
        VT_RETURN_IF_ERROR(About(reader_.Describe(clip), read));
        return data::Batch{{"video", video}};
      });
  const std::vector<Score> scores = recipe.Scores();
  Tally tally{.scores =
                  at::zeros(std::ssize(scores), at::device(group.device()).dtype(at::kDouble))};
  for (int64_t i = 0; i * group.size() < std::ssize(clips_); ++i) {
    tally.cancelled = group.SumOnHost(HostLongs({cancelled() ? 1 : 0})).item<int64_t>() > 0;
    if (tally.cancelled) break;
    const absl::StatusOr<data::Batch> batch = i < own ? batches.Next() : absl::OutOfRangeError("");
    if (i < own && !batch.ok() && unreadable_.insert(i).second) {
      events_.Notice(absl::StrCat("not scored: ", batch.status().message()));
    }
    // A rank without a clip runs a black one, because the others need its shards.
    const data::Batch input =
        batch.ok() ? *batch
                   : data::Batch{{"video", data::NewClips(1, clips_.front().window).zero_()}};
    sharder.Begin();
    const Evaluation evaluation =
        recipe.Evaluate(data::ToDevice(input, group.device()),
                        RandomKey(0).With("evaluation").With(clip_number(i)));
    sharder.End();
    if (!batch.ok()) continue;
    for (int64_t k = 0; k < std::ssize(scores); ++k) {
      tally.scores[k].add_(evaluation.scores.at(scores[k].name));
    }
    ++tally.clips;
    if (const auto place = sample_of_clip_.find(clip_number(i)); place != sample_of_clip_.end()) {
      tally.samples[place->second] = evaluation.sample.cpu();
    }
  }
  return tally;
}

at::Tensor Evaluator::GatherSamples(const Tally& tally, const parallel::Group& group) const {
  // Each sample is on one rank, and zero on the rest, so a sum gathers them. Shapes go first.
  std::vector<at::Tensor> samples;
  for (int64_t place = 0; place < std::ssize(sample_of_clip_); ++place) {
    const auto own = tally.samples.find(place);
    const bool mine = own != tally.samples.end();
    const at::Tensor shape =
        group.SumOnHost(mine ? HostLongs(own->second.sizes()) : HostLongs({0, 0, 0, 0}));
    const at::IntArrayRef sizes(shape.const_data_ptr<int64_t>(), 4);
    if (sizes[0] == 0) continue;
    samples.push_back(group.SumOnHost(
        mine ? own->second.contiguous() : at::zeros(sizes, at::device(at::kCPU).dtype(at::kByte))));
  }
  return samples.empty() ? at::Tensor() : at::stack(samples);
}

}  // namespace vtrain::engine
