#include "worker/engine/evaluator.h"

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "worker/data/prefetcher.h"
#include "worker/engine/evaluation_mode.h"
#include "worker/engine/sample_fields.h"
#include "worker/eval/samples.h"

namespace vtrain::engine {
namespace {

// A blank clip with a real one's columns, since zero may be no valid label.
data::Batch Filler(const Inputs& inputs, const dataset::Catalog& catalog,
                   const dataset::Clip& like) {
  data::Batch batch = BlankBatch(inputs, 1, like.window);
  for (const Column& column : inputs.columns) {
    batch.at(column.name).copy_(ColumnOf(catalog.sample(like.item), column).value());
  }
  return batch;
}

}  // namespace

Evaluator::Evaluator(Clips kind, data::ClipReader& reader, Batcher& batcher,
                     std::vector<dataset::Clip> clips, int64_t samples, report::EventSink& events)
    : kind_(kind), reader_(reader), batcher_(batcher), clips_(std::move(clips)), events_(events) {
  samples = std::min(samples, std::ssize(clips_));
  for (int64_t i = 0; i < samples; ++i) {
    sample_of_clip_[(2 * i + 1) * std::ssize(clips_) / (2 * samples)] = i;
  }
}

double Evaluator::fps() const {
  if (clips_.empty()) return 0;
  const int64_t item = clips_.front().item;
  const media::Window& window = clips_.front().window;
  return (window.fps.numerator > 0 ? window.fps.value() : reader_.catalog().items()[item].fps) /
         window.stride;
}

absl::StatusOr<std::optional<ScoredClips>> Evaluator::Run(Recipe& recipe,
                                                          parallel::Sharder& sharder,
                                                          const parallel::Group& group,
                                                          const Recipe::Cancelled& cancelled) {
  if (clips_.empty()) return ScoredClips();
  const EvaluationMode mode(recipe);
  VT_ASSIGN_OR_RETURN(const Share share, ScoreOwnClips(recipe, sharder, group, cancelled));
  if (share.cancelled) return std::nullopt;
  ScoredClips result{
      .clips = group.SumOnHost(at::tensor(share.clips, at::device(at::kCPU).dtype(at::kLong)))
                   .item<int64_t>(),
      .fps = fps()};
  if (result.clips == 0) return result;
  const std::string prefix = kind_ == Clips::kHeldOut ? "val/" : "train/";
  const auto left_out = [&](const std::string& score, const absl::Status& why) {
    const std::string text = absl::StrCat(prefix, score, " is left out: ", why.message());
    if (announced_.insert(text).second) events_.Notice(text);
  };
  for (const auto& [name, measured] : share.tally.Reduce(left_out)) {
    result.scores[prefix + name] = measured;
  }
  std::vector<at::Tensor> samples;
  for (const auto& [place, sample] :
       GatherVideos(share.samples, std::ssize(sample_of_clip_), group)) {
    samples.push_back(sample);
  }
  if (!samples.empty()) result.samples = eval::StackPadded(samples);
  return result;
}

std::vector<Score> Evaluator::ScoresOf(const Recipe& recipe) const {
  std::vector<Score> scores = recipe.Scores();
  if (kind_ == Clips::kTrained) {
    std::erase_if(scores, [](const Score& score) { return score.feature_width > 0; });
  }
  return scores;
}

absl::StatusOr<data::Row> Evaluator::Read(const dataset::Clip& clip) {
  data::Row row = batcher_.Begin(reader_.catalog(), clip, std::nullopt);
  const absl::Status read = quarantined_.contains(clip.item)
                                ? absl::AbortedError("its file is quarantined")
                                : reader_.Read(clip, row);
  TORCH_CHECK(!absl::IsInternal(read), read.message());
  if (absl::IsAborted(read)) quarantined_.insert(clip.item);
  VT_RETURN_IF_ERROR(About(reader_.Describe(clip), read));
  return row;
}

absl::StatusOr<Evaluator::Share> Evaluator::ScoreOwnClips(Recipe& recipe,
                                                          parallel::Sharder& sharder,
                                                          const parallel::Group& group,
                                                          const Recipe::Cancelled& cancelled) {
  const auto clip_number = [&](int64_t i) { return group.rank() + i * group.size(); };
  const int64_t own = (std::ssize(clips_) - group.rank() + group.size() - 1) / group.size();
  data::Prefetcher<absl::StatusOr<data::Row>> rows(
      own, {}, [&](int64_t i) { return Read(clips_[clip_number(i)]); });
  Share share{Tally(ScoresOf(recipe), group)};
  for (int64_t i = 0; i * group.size() < std::ssize(clips_); ++i) {
    share.cancelled = AnyCancelled(group, cancelled);
    if (share.cancelled) break;
    const absl::StatusOr<data::Row> row = i < own ? rows.Next() : absl::OutOfRangeError("");
    if (i < own && !row.ok() && unreadable_.insert(i).second) {
      events_.Notice(absl::StrCat("not scored: ", row.status().message()));
    }
    // A rank without a clip runs a blank one, because the others need its shards.
    VT_ASSIGN_OR_RETURN(const data::Batch input,
                        row.ok() ? batcher_.FinishOne(*row)
                                 : Filler(batcher_.inputs(), reader_.catalog(), clips_.front()));
    sharder.Begin();
    const Evaluation evaluation =
        recipe.Evaluate(data::ToDevice(input, group.device()),
                        RandomKey(0).With("evaluation").With(clip_number(i)));
    sharder.End();
    if (!row.ok()) continue;
    share.tally.Add(evaluation);
    ++share.clips;
    if (const auto place = sample_of_clip_.find(clip_number(i));
        place != sample_of_clip_.end() && evaluation.sample.defined()) {
      share.samples[place->second] = evaluation.sample.cpu();
    }
  }
  return share;
}

std::vector<dataset::Clip> TrainedClips(const v1::JobSpec& spec, const dataset::Planner& planner,
                                        int64_t position) {
  std::vector<dataset::Clip> clips;
  const auto wanted = [&] { return std::ssize(clips) < spec.eval().train_clips(); };
  for (int number = 0; number < spec.train().micro_batches() && wanted(); ++number) {
    for (const dataset::Clip& clip : planner.At(position, number).clips) {
      if (wanted()) clips.emplace_back(clip).key.reset();
    }
  }
  return clips;
}

}  // namespace vtrain::engine
