// What each task makes of a dataset's sample.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "worker/engine/inputs.h"
#include "worker/recipes/unified/networks.h"

namespace vtrain::recipes::unified {

// All about a sample but its pictures' values.
struct Plan {
  v1::TaskKind kind = v1::TASK_KIND_UNSPECIFIED;
  std::vector<Piece> pieces;
  // Of its time and noise, which so do not depend on the pack that it is in.
  RandomKey key{0};
  std::map<std::string, data::View> views;
};

Plan PlanOf(const v1::JobSpec& spec, const Networks& networks, const dataset::Sample& sample,
            const dataset::Clip& clip);

// The task's `system`, or else a sentence for its kind.
std::string SystemTextOf(const v1::Task& task);

// The latent frames of a target that are given, and not generated.
std::vector<int64_t> GivenFrames(v1::TaskKind kind, int64_t latent_frames);

}  // namespace vtrain::recipes::unified
