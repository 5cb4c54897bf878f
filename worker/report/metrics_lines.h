// The lines of metrics.jsonl.
#pragma once

#include <string>
#include <string_view>

#include "vtrain/v1/job.pb.h"

namespace vtrain::report {

std::string MetricsLine(const v1::StepCompleted& step);
std::string MetricsLine(const v1::EvaluationCompleted& evaluation);

struct RewoundMetrics {
  std::string text;
  bool has_evaluation_of_step = false;
};

// Keeps the whole lines up to `step`, from which training resumes.
RewoundMetrics RewindMetrics(std::string_view text, int64_t step);

}  // namespace vtrain::report
