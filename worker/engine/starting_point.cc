#include "worker/engine/starting_point.h"

#include "common/status.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/engine/initial_state.h"
#include "worker/engine/stopwatch.h"

namespace vtrain::engine {

absl::StatusOr<int64_t> AgreeOnCheckpoint(const TrainingContext& context) {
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
  // Indexing can outlast a collective's time-out, so rank 0 keeps saying that it is not done.
  constexpr int64_t kStillIndexing = -1;
  Stopwatch silence;
  const auto between_files = [&] {
    if (silence.seconds() > 1) {
      context.group.FromRankZero(kStillIndexing);
      silence.Lap();
    }
    return context.stop_requested();
  };
  if (context.attempt != nullptr) {
    start.attempt = context.attempt->number();
    if (start.checkpoint_step == 0) {
      VT_ASSIGN_OR_RETURN(start.pinned_spec, PinSources(context.spec));
    }
    VT_ASSIGN_OR_RETURN(start.catalogs,
                        PrepareCatalogs(context.spec.data(), *context.attempt,
                                        start.checkpoint_step > 0, context.events, between_files));
  }
  do {
    start.attempt = context.group.FromRankZero(start.attempt);
  } while (start.attempt == kStillIndexing);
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
