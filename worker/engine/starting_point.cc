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
  report::Enter(v1::ACTIVITY_INDEXING);
  if (context.attempt != nullptr) {
    start.attempt = context.attempt->number();
    if (start.checkpoint_step == 0) {
      VT_ASSIGN_OR_RETURN(start.pinned_spec, PinSources(context.spec));
    }
    VT_ASSIGN_OR_RETURN(start.catalogs, PrepareCatalogs(context.spec.data(), *context.attempt,
                                                        start.checkpoint_step > 0, context.events,
                                                        context.stop_requested));
  }
  start.attempt = context.group.FromRankZero(start.attempt);
  for (data::Catalog* catalog : {&start.catalogs.train, &start.catalogs.validation}) {
    VT_ASSIGN_OR_RETURN(*catalog,
                        data::Catalog::FromJson(context.group.FromRankZero(catalog->ToJson())));
  }
  if (!start.pinned_spec.ParseFromString(
          context.group.FromRankZero(start.pinned_spec.SerializeAsString()))) {
    return absl::InternalError("rank 0 sent a spec that cannot be read");
  }
  return start;
}

}  // namespace vtrain::engine
