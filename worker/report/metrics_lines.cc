#include "worker/report/metrics_lines.h"

#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

namespace vtrain::report {
namespace {

std::string Line(nlohmann::ordered_json line,
                 const google::protobuf::Map<std::string, double>& metrics) {
  for (const auto& [name, value] : std::map<std::string, double>(metrics.begin(), metrics.end())) {
    line[name] = value;
  }
  return line.dump() + "\n";
}

}  // namespace

std::string MetricsLine(const v1::StepCompleted& step) {
  return Line({{"step", step.step()},
               {"loss", step.loss()},
               {"step_seconds", step.step_seconds()},
               {"data_wait_seconds", step.data_wait_seconds()},
               {"clips", step.clips()}},
              step.metrics());
}

std::string MetricsLine(const v1::EvaluationCompleted& evaluation) {
  return Line({{"step", evaluation.step()}, {"val/clips", evaluation.clips()}},
              evaluation.metrics());
}

RewoundMetrics RewindMetrics(std::string_view text, int64_t step) {
  RewoundMetrics rewound;
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    nlohmann::json record = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!record.is_object() || !record["step"].is_number() || record["step"] > step) continue;
    absl::StrAppend(&rewound.text, line, "\n");
    if (record["step"] == step && !record.contains("loss")) rewound.has_evaluation_of_step = true;
  }
  return rewound;
}

std::map<int64_t, double> ValuesByStep(std::string_view text, const std::string& metric) {
  std::map<int64_t, double> values;
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    if (line.find(metric) == std::string_view::npos) continue;
    nlohmann::json record = nlohmann::json::parse(line);
    if (record[metric].is_number()) values[record["step"]] = record[metric];
  }
  return values;
}

}  // namespace vtrain::report
