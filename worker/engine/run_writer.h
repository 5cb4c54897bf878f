#pragma once

#include <memory>
#include <utility>

#include <absl/status/statusor.h>

#include "vtrain/v1/job.pb.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/checkpoint/run_folder.h"
#include "worker/engine/evaluator.h"
#include "worker/engine/recipe.h"
#include "worker/report/event_sink.h"

namespace vtrain::engine {

// Rank 0's record of training: it puts each result in the run folder, and then announces it.
class RunWriter {
 public:
  RunWriter(const checkpoint::Attempt& attempt, report::EventSink& events)
      : attempt_(attempt), events_(events) {}

  // Rewinds the logs to the step from which training starts.
  absl::Status Start(const v1::TrainingStarted& started);
  absl::Status RecordStep(const v1::StepCompleted& step);
  absl::Status RecordEvaluation(int64_t step, const EvaluationResult& result, double fps);
  absl::Status SaveCheckpoint(const checkpoint::Snapshot& snapshot, int64_t keep);
  absl::Status ExportModel(Recipe& recipe, int64_t step);

 private:
  // Returns the picture.
  absl::StatusOr<std::string> WriteSamples(const at::Tensor& samples, double fps,
                                           v1::EvaluationCompleted& evaluation);
  absl::Status Append(std::string_view metrics_line, std::string_view tensorboard_record);

  const checkpoint::Attempt& attempt_;
  report::EventSink& events_;
  std::unique_ptr<WritableFile> metrics_;
  std::unique_ptr<WritableFile> tensorboard_;
  int64_t first_step_ = 0;
  bool first_step_was_evaluated_ = false;
};

}  // namespace vtrain::engine
