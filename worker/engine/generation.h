#pragma once

#include <map>
#include <optional>

#include <ATen/ATen.h>

#include "worker/engine/recipe.h"
#include "worker/parallel/sharder.h"
#include "worker/report/event_sink.h"

namespace vtrain::engine {

// Tensors of uint8 [T, H, W, 3] on the CPU, by their numbers.
using Videos = std::map<int64_t, at::Tensor>;

// Collective. Shares the recipe's videos among the ranks, and gives rank 0 those that came out; one
// that fails is a notice. Empty if any rank was cancelled meanwhile.
std::optional<Videos> GenerateVideos(Recipe& recipe, parallel::Sharder& sharder,
                                     const parallel::Group& group, report::EventSink& events,
                                     const Cancelled& cancelled);

// Collective. Gives rank 0 the videos below `count`, of which each is on one rank at most.
Videos GatherVideos(const Videos& own, int64_t count, const parallel::Group& group);

// Collective.
bool AnyCancelled(const parallel::Group& group, const Cancelled& cancelled);

}  // namespace vtrain::engine
