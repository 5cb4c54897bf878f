#pragma once

#include <map>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "vtrain/v1/job.pb.h"
#include "worker/checkpoint/run_folder.h"
#include "worker/engine/evaluator.h"
#include "worker/report/tensorboard.h"

namespace vtrain::engine {

// Puts one evaluation's samples under samples/, and lists them in its event.
class SampleWriter {
 public:
  SampleWriter(const checkpoint::Attempt& attempt, v1::EvaluationCompleted& evaluation)
      : attempt_(attempt), evaluation_(evaluation) {}

  absl::Status WriteClips(Evaluator::Clips kind, const ScoredClips& scored);
  absl::Status WriteGenerated(const Generated& generated, const Generation& generation);

  const report::Shown& shown() const { return shown_; }

  // What follows the step's name in the last file that WriteGenerated writes, if nothing failed.
  static std::string LastEnding(const Generation& generation);

 private:
  absl::Status WriteVideo(int64_t number, const at::Tensor& video, const Generation& generation);
  absl::Status WriteFile(std::string_view ending, std::string_view bytes);
  // Moves the staged sample into samples/, under the step's name, and lists it.
  absl::Status Commit(std::string_view ending);

  const checkpoint::Attempt& attempt_;
  v1::EvaluationCompleted& evaluation_;
  report::Shown shown_;
};

}  // namespace vtrain::engine
