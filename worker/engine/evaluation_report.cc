#include "worker/engine/evaluation_report.h"

#include "common/spec_fields.h"

namespace vtrain::engine {

std::string EvaluationReport(const v1::JobSpec& spec, int64_t step,
                             const EvaluationResult& result) {
  const v1::Clip& clip = spec.data().clip();
  const bool averaged = spec.ema().decay() > 0 && spec.ema().evaluated() == v1::WEIGHTS_EMA;
  const spec::Field& precision = *v1::Train::descriptor()->FindFieldByName("precision");
  nlohmann::ordered_json report{
      {"step", step},
      {"weights", averaged ? "ema" : "live"},
      {"precision", spec::GetAsText(spec.train(), precision)},
      {"clips", result.clips},
      {"clip", {{"frames", clip.frames()}, {"height", clip.height()}, {"width", clip.width()}}},
  };
  for (const auto& [name, value] : result.mean_scores) {
    report["scores"]["val/" + name] = {{"value", value}, {"settings", result.settings.at(name)}};
  }
  return report.dump(2) + "\n";
}

}  // namespace vtrain::engine
