#include "worker/engine/evaluator.h"

#include <algorithm>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "common/status.h"
#include "worker/data/prefetcher.h"
#include "worker/engine/sample_fields.h"

namespace vtrain::engine {
namespace {

// Until the result is destroyed.
auto LeaveTraining(Recipe& recipe) {
  const auto set = [&recipe](bool training) {
    for (const Part& part : recipe.Parts()) part.module->SetTraining(training);
  };
  set(false);
  return absl::Cleanup([set] { set(true); });
}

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

Evaluator::Evaluator(data::ClipReader& reader, Batcher& batcher, std::vector<dataset::Clip> clips,
                     int64_t samples, report::EventSink& events)
    : reader_(reader), batcher_(batcher), clips_(std::move(clips)), events_(events) {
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

absl::StatusOr<std::optional<EvaluationResult>> Evaluator::Run(Recipe& recipe,
                                                               parallel::Sharder& sharder,
                                                               const parallel::Group& group,
                                                               const Recipe::Cancelled& cancelled) {
  const at::NoGradGuard no_grad;
  const auto restore = LeaveTraining(recipe);
  VT_ASSIGN_OR_RETURN(const Tally tally, ScoreOwnClips(recipe, sharder, group, cancelled));
  if (tally.cancelled) return std::nullopt;
  EvaluationResult result{
      .clips = group.SumOnHost(at::tensor(tally.clips, at::device(at::kCPU).dtype(at::kLong)))
                   .item<int64_t>(),
      .videos_fps = recipe.Generates().fps};
  if (result.clips > 0 && tally.scores.numel() > 0) {
    const at::Tensor sums = group.SumOnHost(tally.scores.cpu());
    for (int64_t i = 0; const Score& score : recipe.Scores()) {
      result.mean_scores[score.name] = sums[i++].item<double>() / static_cast<double>(result.clips);
      result.settings[score.name] = score.settings;
    }
  }
  std::vector<at::Tensor> samples;
  for (const auto& [place, sample] :
       GatherVideos(tally.samples, std::ssize(sample_of_clip_), group)) {
    samples.push_back(sample);
  }
  if (!samples.empty()) result.samples = at::stack(samples);
  return result;
}

std::optional<Videos> Evaluator::Generate(Recipe& recipe, parallel::Sharder& sharder,
                                          const parallel::Group& group,
                                          const Recipe::Cancelled& cancelled) {
  const at::NoGradGuard no_grad;
  const auto restore = LeaveTraining(recipe);
  return GenerateVideos(recipe, sharder, group, events_, cancelled);
}

absl::StatusOr<data::Row> Evaluator::Read(const dataset::Clip& clip) {
  data::Row row = batcher_.Begin(reader_.catalog(), clip, std::nullopt);
  if (!row.needs_pixels) return row;
  row.pixels = data::NewClips(1, clip.window)[0];
  const absl::Status read = quarantined_.contains(clip.item)
                                ? absl::AbortedError("its file is quarantined")
                                : reader_.Read(clip, row.pixels);
  TORCH_CHECK(!absl::IsInternal(read), read.message());
  if (absl::IsAborted(read)) quarantined_.insert(clip.item);
  VT_RETURN_IF_ERROR(About(reader_.Describe(clip), read));
  return row;
}

absl::StatusOr<Evaluator::Tally> Evaluator::ScoreOwnClips(Recipe& recipe,
                                                          parallel::Sharder& sharder,
                                                          const parallel::Group& group,
                                                          const Recipe::Cancelled& cancelled) {
  const auto clip_number = [&](int64_t i) { return group.rank() + i * group.size(); };
  const int64_t own = (std::ssize(clips_) - group.rank() + group.size() - 1) / group.size();
  data::Prefetcher<absl::StatusOr<data::Row>> rows(
      own, {}, [&](int64_t i) { return Read(clips_[clip_number(i)]); });
  const std::vector<Score> scores = recipe.Scores();
  Tally tally{.scores =
                  at::zeros(std::ssize(scores), at::device(group.device()).dtype(at::kDouble))};
  for (int64_t i = 0; i * group.size() < std::ssize(clips_); ++i) {
    tally.cancelled = AnyCancelled(group, cancelled);
    if (tally.cancelled) break;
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
    for (int64_t k = 0; k < std::ssize(scores); ++k) {
      tally.scores[k].add_(evaluation.scores.at(scores[k].name));
    }
    ++tally.clips;
    if (const auto place = sample_of_clip_.find(clip_number(i));
        place != sample_of_clip_.end() && evaluation.sample.defined()) {
      tally.samples[place->second] = evaluation.sample.cpu();
    }
  }
  return tally;
}

}  // namespace vtrain::engine
