#include "worker/engine/evaluation_report.h"

#include "common/spec_eval.h"
#include "common/spec_fields.h"

namespace vtrain::engine {

std::string EvaluationReport(const v1::JobSpec& spec, int64_t step,
                             const EvaluationResult& result) {
  const bool averaged = spec.ema().decay() > 0 && spec.ema().evaluated() == v1::WEIGHTS_EMA;
  const spec::Field& precision = *v1::Train::descriptor()->FindFieldByName("precision");
  nlohmann::ordered_json report{
      {"step", step},
      {"weights", averaged ? "ema" : "live"},
      {"precision", spec::GetAsText(spec.train(), precision)},
      {"clips", result.held_out.clips},
  };
  if (const v1::Clip clip = spec::HeldOutClip(spec); clip.has_frames()) {
    report["clip"] = {
        {"frames", clip.frames()}, {"height", clip.height()}, {"width", clip.width()}};
  }
  if (result.trained.clips > 0) report["train_clips"] = result.trained.clips;
  for (const ScoredClips* scored : {&result.held_out, &result.trained}) {
    for (const auto& [name, score] : scored->scores) {
      report["scores"][name] = {{"value", score.value}, {"settings", score.settings}};
    }
  }
  return report.dump(2) + "\n";
}

}  // namespace vtrain::engine
