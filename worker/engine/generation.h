#pragma once

#include <map>
#include <optional>
#include <string>

#include <ATen/ATen.h>

#include "worker/engine/recipe.h"
#include "worker/parallel/sharder.h"
#include "worker/report/event_sink.h"

namespace vtrain::engine {

// Tensors of uint8 [T, H, W, 3] on the CPU, by their numbers.
using Videos = std::map<int64_t, at::Tensor>;

// By their numbers.
struct Generated {
  Videos videos;
  std::map<int64_t, std::string> captions;

  int64_t size() const { return std::ssize(videos) + std::ssize(captions); }
};

// Collective. Shares the recipe's videos and captions among the ranks, and gives rank 0 those that
// came out; one that fails is a notice. Empty if any rank was cancelled meanwhile.
std::optional<Generated> GenerateAll(Recipe& recipe, parallel::Sharder& sharder,
                                     const parallel::Group& group, report::EventSink& events,
                                     const Cancelled& cancelled);

// Collective. Gives rank 0 the videos below `count`, of which each is on one rank at most.
Videos GatherVideos(const Videos& own, int64_t count, const parallel::Group& group);

// Collective.
bool AnyCancelled(const parallel::Group& group, const Cancelled& cancelled);

}  // namespace vtrain::engine
