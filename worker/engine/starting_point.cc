#include "worker/engine/starting_point.h"

#include "common/status.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/engine/initial_state.h"
#include "worker/report/rank_status.h"

namespace vtrain::engine {

absl::StatusOr<int64_t> AgreeOnCheckpoint(const TrainingContext& context) {
  report::Enter(v1::ACTIVITY_LOADING_WEIGHTS);
  int64_t step = 0;
  if (context.attempt != nullptr) {
    const auto warn = [&](const std::string& message) { context.events.Notice(message); };
    VT_ASSIGN_OR_RETURN(step, checkpoint::NewestIntact(*context.attempt, warn));
  }
  return context.group.FromRankZero(step);
}

absl::StatusOr<StartingPoint> AgreeOnStart(const TrainingContext& context) {
  StartingPoint start;
  VT_ASSIGN_OR_RETURN(start.checkpoint_step, AgreeOnCheckpoint(context));
  if (context.attempt != nullptr && start.checkpoint_step == 0) {
    VT_ASSIGN_OR_RETURN(start.pinned_spec, PinSources(context.spec));
  }
  start.attempt = context.group.FromRankZero(context.attempt ? context.attempt->number() : 0);
  if (!start.pinned_spec.ParseFromString(
          context.group.FromRankZero(start.pinned_spec.SerializeAsString()))) {
    return absl::InternalError("rank 0 sent a spec that cannot be read");
  }
  VT_ASSIGN_OR_RETURN(start.catalogs, PrepareCatalogs(context, start.checkpoint_step > 0));
  return start;
}

}  // namespace vtrain::engine
