#pragma once

#include <set>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/program/placement.h"
#include "worker/program/selection.h"

namespace vtrain::program {

// Consecutive operations of a run, which are all in one call of a block, or all outside blocks.
struct Segment {
  struct Step {
    int operation;
    std::vector<ValueId> last_uses;
  };

  std::vector<Step> steps;
  const nn::Block* block = nullptr;

  // The rest is for a block, which has a frame of its own.
  std::vector<ValueId> parameters;  // Those that it holds.
  std::vector<ValueId> inputs, outputs;
  std::vector<ValueId> last_uses;  // Among its inputs.
  // A block may run again from its inputs, and the sharder waits for its outputs' gradients, so
  // nothing may change either in place. These are cloned before the call, in it, and after it.
  std::set<ValueId> cloned_before, cloned_inside, cloned_after;
  bool differentiable = false;
};

// `results` outlive the run.
absl::StatusOr<std::vector<Segment>> CutIntoSegments(const Program& program,
                                                     const Placement& placement,
                                                     const Selection& selection,
                                                     const std::vector<ValueId>& results);

}  // namespace vtrain::program
