#pragma once

#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/program/segment.h"

namespace vtrain::program {

// Runs some of a program's operations, with autograd recording them like any other code. Each value
// is freed after its last use.
class Runner {
 public:
  struct Task {
    Selection operations;
    std::vector<ValueId> results;
    // Only its parameters are differentiated.
    std::optional<int> trained_part;
  };

  // The program and the placement must outlive it, and it must outlive what autograd records.
  static absl::StatusOr<Runner> Create(const Program& program, const Placement& placement,
                                       Task task);

  // `given` has the program's inputs, and what operations outside the task would have defined. No
  // tensor in it, and no buffer, is changed: a buffer's new value is a result like any other.
  Frame Run(Frame given, const Settings& settings) const;

 private:
  Runner(const Program& program, const Placement& placement, Task task,
         std::vector<Segment> segments);

  at::Tensor ValueOf(const Stored& stored, at::Device device) const;
  void RunSteps(const Segment& segment, Frame& frame, const Settings& settings) const;
  void RunBlock(const Segment& segment, Frame& frame, const Settings& settings) const;

  const Program* program_;
  const Placement* placement_;
  Task task_;
  std::vector<ValueId> given_;
  std::vector<Segment> segments_;
};

}  // namespace vtrain::program
