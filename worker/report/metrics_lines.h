// The lines of metrics.jsonl.
#pragma once

#include <map>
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

// The value of `metric` at each step that has one.
std::map<int64_t, double> ValuesByStep(std::string_view text, const std::string& metric);

}  // namespace vtrain::report
