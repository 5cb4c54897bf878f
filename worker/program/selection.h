// Which of a program's operations a run needs.
#pragma once

#include <vector>

#include "worker/program/program.h"

namespace vtrain::program {

using Selection = std::vector<bool>;  // By operation.

// What is wanted of a run.
struct Goal {
  std::vector<ValueId> values;  // As they are at the program's end.
  std::vector<int> assertions;
};

// All operations that the goal depends on.
Selection Needed(const Program& program, const Goal& goal);

// The operations through which gradients may flow back to `sources`.
Selection Differentiated(const Program& program, const std::vector<ValueId>& sources);

// What must run for the goal, if the values of an `earlier` run can be had without their history.
Selection Remaining(const Program& program, const Goal& goal, const Selection& differentiated,
                    const Selection& earlier);

// The values that a run of these operations must be given, if it is to yield `results`.
std::vector<ValueId> Given(const Program& program, const Selection& selection,
                           const std::vector<ValueId>& results);

}  // namespace vtrain::program
