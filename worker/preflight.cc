#include "worker/preflight.h"

#include <vector>

#include <google/protobuf/util/message_differencer.h>

#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "common/status.h"
#include "worker/checkpoint/run_folder.h"
#include "worker/engine/initial_state.h"
#include "worker/engine/spec_names.h"
#include "worker/recipes/registry.h"

namespace vtrain::worker {
namespace {

absl::Status CheckNewRun(v1::JobSpec& spec) {
  VT_ASSIGN_OR_RETURN(const auto recipe, recipes::Create(spec));
  VT_RETURN_IF_ERROR(engine::CheckNames(spec, *recipe));
  VT_RETURN_IF_ERROR(recipe->CheckWeights());
  return engine::CheckSources(spec, *recipe);
}

absl::Status CheckResumedRun(v1::JobSpec& spec, const checkpoint::RunFolder& run, int64_t step) {
  VT_ASSIGN_OR_RETURN(const spec::LoadedSpec saved,
                      About("output", spec::Load(run.root() / "spec.yaml")));
  VT_ASSIGN_OR_RETURN(const v1::JobSpec before,
                      About("output: its spec.yaml", spec::Resolve(saved.spec)));
  VT_ASSIGN_OR_RETURN(const auto recipe, recipes::Create(spec, &before));
  VT_RETURN_IF_ERROR(engine::CheckNames(spec, *recipe));
  VT_RETURN_IF_ERROR(spec::CheckResumable(before, spec));
  if (spec.train().has_epochs()) return absl::OkStatus();  // Its length awaits the index.
  if (spec.train().steps() < step) {
    return Invalid("train.steps: the run in the output folder is already at step ", step);
  }
  if (spec.train().steps() == step &&
      !google::protobuf::util::MessageDifferencer::Equals(before.optimizer(), spec.optimizer())) {
    return Invalid(
        "optimizer: the run in the output folder has no steps left for a change to act "
        "on; raise train.steps, or choose another output");
  }
  if (spec.train().steps() == step && spec.ema().decay() != before.ema().decay()) {
    return Invalid("ema.decay: the run in the output folder has no steps left to average");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::JobSpec> Preflight(v1::JobSpec spec) {
  const checkpoint::RunFolder run(spec.output());
  VT_RETURN_IF_ERROR(About("output", run.CheckUsable()));
  VT_ASSIGN_OR_RETURN(const std::vector<int64_t> steps, About("output", run.CheckpointSteps()));
  VT_RETURN_IF_ERROR(steps.empty() ? CheckNewRun(spec) : CheckResumedRun(spec, run, steps.back()));
  return spec;
}

}  // namespace vtrain::worker
