#include "worker/engine/run_writer.h"

#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include "common/status.h"
#include "worker/engine/caught.h"
#include "worker/engine/evaluation_report.h"
#include "worker/engine/export.h"
#include "worker/engine/sample_writer.h"
#include "worker/report/metrics_lines.h"
#include "worker/report/tensorboard.h"

namespace vtrain::engine {

namespace fs = std::filesystem;

absl::Status RunWriter::Start(const v1::TrainingStarted& started) {
  FileSystem& files = attempt_.files();
  const fs::path& root = attempt_.run().root();
  const fs::path path = root / "metrics.jsonl";
  first_step_ = started.step();
  VT_ASSIGN_OR_RETURN(const std::string before, Exists(path) ? ReadFile(path) : std::string());
  // Without a checkpoint the spec may have changed, so not even the first evaluation stands.
  const report::RewoundMetrics rewound =
      report::RewindMetrics(before, first_step_ > 0 ? first_step_ : -1);
  first_step_was_evaluated_ = rewound.has_evaluation_of_step;
  score_of_step_.clear();
  if (const std::string& metric = spec_.checkpoint().best_metric(); !metric.empty()) {
    for (const auto& [step, value] : report::ValuesByStep(rewound.text, metric)) Rank(step, value);
  }
  if (rewound.text != before) VT_RETURN_IF_ERROR(attempt_.Keep("metrics-before.jsonl", before));
  // A new file, so that a stale attempt appends to one that nobody reads.
  VT_RETURN_IF_ERROR(attempt_.CommitFile(path, rewound.text));
  VT_ASSIGN_OR_RETURN(metrics_, files.Open(path, FileSystem::Mode::kAppend));

  const std::string name = absl::StrFormat("events.out.tfevents.%d.attempt-%06d",
                                           absl::ToUnixSeconds(absl::Now()), attempt_.number());
  VT_RETURN_IF_ERROR(files.EnsureFolder(root / "tensorboard"));
  VT_ASSIGN_OR_RETURN(tensorboard_,
                      files.Open(root / "tensorboard" / name, FileSystem::Mode::kAppend));
  VT_RETURN_IF_ERROR(Append("", report::TensorBoardStart(first_step_ > 0 ? first_step_ + 1 : 0)));
  v1::Event event;
  *event.mutable_training_started() = started;
  events_.Emit(event);
  return absl::OkStatus();
}

absl::Status RunWriter::Append(std::string_view metrics_line, std::string_view tensorboard_record) {
  VT_RETURN_IF_ERROR(metrics_->Append(metrics_line));
  return tensorboard_->Append(tensorboard_record);
}

absl::Status RunWriter::RecordStep(const v1::StepCompleted& step) {
  VT_RETURN_IF_ERROR(Append(report::MetricsLine(step), report::TensorBoardRecord(step)));
  v1::Event event;
  *event.mutable_step() = step;
  events_.Emit(event);
  return absl::OkStatus();
}

absl::Status RunWriter::RecordEvaluation(int64_t step, const EvaluationResult& result,
                                         const Generation& generation) {
  // Each clip's and each sample's problem has been reported.
  if (result.held_out.clips + result.trained.clips + result.generated.size() == 0) {
    return absl::OkStatus();
  }
  v1::Event event;
  v1::EvaluationCompleted& evaluation = *event.mutable_evaluation();
  evaluation.set_step(static_cast<int32_t>(step));
  evaluation.set_clips(static_cast<int32_t>(result.held_out.clips));
  auto& metrics = *evaluation.mutable_metrics();
  for (const ScoredClips* scored : {&result.held_out, &result.trained}) {
    for (const auto& [name, score] : scored->scores) {
      metrics[name] = score.value;
      if (name == spec_.checkpoint().best_metric()) Rank(step, score.value);
    }
  }
  if (!metrics.empty()) {
    const fs::path reports = attempt_.run().root() / "evaluations";
    VT_RETURN_IF_ERROR(attempt_.files().EnsureFolder(reports));
    VT_RETURN_IF_ERROR(attempt_.CommitFile(reports / (checkpoint::StepName(step) + ".json"),
                                           EvaluationReport(spec_, step, result)));
  }
  if (result.trained.clips > 0) metrics["train/clips"] = static_cast<double>(result.trained.clips);
  SampleWriter samples(attempt_, evaluation);
  // Samples are not worth a run.
  const auto try_writing = [this](const auto& write) {
    const absl::Status written = Caught(write);
    if (!written.ok()) events_.Notice(About("no samples", written).message());
  };
  try_writing([&] { return samples.WriteClips(Evaluator::Clips::kHeldOut, result.held_out); });
  try_writing([&] { return samples.WriteClips(Evaluator::Clips::kTrained, result.trained); });
  try_writing([&] { return samples.WriteGenerated(result.generated, generation); });
  if (step != first_step_ || !first_step_was_evaluated_) {
    VT_RETURN_IF_ERROR(Append(report::MetricsLine(evaluation),
                              report::TensorBoardRecord(evaluation, samples.shown())));
  }
  events_.Emit(event);
  return absl::OkStatus();
}

void RunWriter::Rank(int64_t step, double best_metric) {
  if (std::isnan(best_metric)) return;
  const std::scoped_lock lock(scores_mutex_);
  score_of_step_[step] = spec_.checkpoint().best() == v1::BEST_MIN ? -best_metric : best_metric;
}

absl::Status RunWriter::Prune() {
  std::unique_lock lock(scores_mutex_);
  const std::map<int64_t, double> scores = score_of_step_;
  lock.unlock();
  return checkpoint::Prune(attempt_, spec_.checkpoint().keep(), scores);
}

absl::Status RunWriter::CommitCheckpoint(const checkpoint::Snapshot& snapshot, int shards,
                                         absl::Time begun, const Recipe::Cancelled& abandoned) {
  // The log must never be behind a checkpoint, or its lines would be lost for good.
  VT_RETURN_IF_ERROR(metrics_->Sync());
  VT_RETURN_IF_ERROR(checkpoint::Commit(attempt_, snapshot, shards, abandoned));
  v1::Event event;
  event.mutable_checkpoint()->set_step(static_cast<int32_t>(snapshot.step));
  event.mutable_checkpoint()->set_path(attempt_.run().Checkpoint(snapshot.step));
  event.mutable_checkpoint()->set_seconds(absl::ToDoubleSeconds(absl::Now() - begun));
  events_.Emit(event);
  return Prune();
}

absl::Status RunWriter::ExportModel(Recipe& recipe, int64_t step, at::Device device,
                                    const fs::path& programs) {
  constexpr const char* kStepFile = "vtrain_step.txt";
  FileSystem& files = attempt_.files();
  const fs::path final = attempt_.run().root() / "final";
  const std::string earlier_step(
      absl::StripAsciiWhitespace(ReadFile(final / kStepFile).value_or("unknown")));
  const v1::Weights weights = ExportedWeights(spec_);
  const std::string label = absl::StrCat(step, weights == v1::WEIGHTS_EMA ? "-ema" : "");
  if (step != first_step_ || earlier_step != label) {
    const fs::path staged = attempt_.Staged("final");
    VT_RETURN_IF_ERROR(files.MakeFolder(staged));
    VT_RETURN_IF_ERROR(
        ExportCheckpoint(recipe, spec_, files,
                         {.checkpoint = attempt_.run().Checkpoint(step),
                          .weights = weights,
                          .folder = staged,
                          .device = device,
                          .programs = programs,
                          .notice = [this](const std::string& text) { events_.Notice(text); }}));
    VT_RETURN_IF_ERROR(files.WriteFile(staged / kStepFile, label + "\n"));
    if (Exists(final)) {
      VT_ASSIGN_OR_RETURN(const fs::path aside,
                          attempt_.SetAside(final, "final-step-" + earlier_step));
      events_.Notice("the earlier model is now in " + aside.string());
    }
    VT_RETURN_IF_ERROR(attempt_.Commit("final", final));
  }
  VT_RETURN_IF_ERROR(metrics_->Sync());
  VT_RETURN_IF_ERROR(Prune());  // The last evaluation may have found a new best.
  v1::Event event;
  event.mutable_model_exported()->set_path(final);
  events_.Emit(event);
  return absl::OkStatus();
}

}  // namespace vtrain::engine
