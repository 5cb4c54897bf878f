#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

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
  RunWriter(const checkpoint::Attempt& attempt, const v1::JobSpec& spec, report::EventSink& events)
      : attempt_(attempt), spec_(spec), events_(events) {}

  // Rewinds the logs to the step from which training starts.
  absl::Status Start(const v1::TrainingStarted& started);
  absl::Status RecordStep(const v1::StepCompleted& step);
  absl::Status RecordEvaluation(int64_t step, const EvaluationResult& result,
                                const Generation& generation);
  // Publishes a checkpoint once its shards are written, and prunes. It may run on another thread,
  // beside the Record functions.
  absl::Status CommitCheckpoint(const checkpoint::Snapshot& snapshot, int shards, absl::Time begun,
                                const Recipe::Cancelled& abandoned);
  // From the checkpoint of `step`.
  absl::Status ExportModel(Recipe& recipe, int64_t step, at::Device device,
                           const std::filesystem::path& programs);

 private:
  absl::Status Prune();
  void Rank(int64_t step, double best_metric);
  absl::Status Append(std::string_view metrics_line, std::string_view tensorboard_record);

  const checkpoint::Attempt& attempt_;
  const v1::JobSpec& spec_;
  report::EventSink& events_;
  std::mutex scores_mutex_;
  std::map<int64_t, double> score_of_step_;  // Higher is better.
  std::unique_ptr<WritableFile> metrics_;
  std::unique_ptr<WritableFile> tensorboard_;
  int64_t first_step_ = 0;
  bool first_step_was_evaluated_ = false;
};

}  // namespace vtrain::engine
