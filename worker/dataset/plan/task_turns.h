#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "worker/dataset/plan/task_set.h"

namespace vtrain::dataset {

// Which task is drawn next. Each waits for a time that is inverse to its weight, so the shares hold
// over a few draws, and a task that is drawn early makes up for it.
struct TaskTurns {
  explicit TaskTurns(const TaskSet& tasks) {
    double heaviest = 0;
    for (int32_t task = 0; task < tasks.size(); ++task) {
      heaviest = std::max(heaviest, tasks[task].weight());
    }
    for (int32_t task = 0; task < tasks.size(); ++task) {
      waits.push_back(std::llround(std::min(0x1p20 * heaviest / tasks[task].weight(), 0x1p60)));
      due.push_back(waits.back() / 2);
    }
  }

  // Of the tasks that are `allowed`, of which there is one.
  template <typename Allowed>
  int32_t Take(const Allowed& allowed) {
    int32_t first = -1;
    for (int32_t task = 0; task < std::ssize(due); ++task) {
      if (allowed(task) && (first < 0 || due[task] < due[first])) first = task;
    }
    due[first] = std::min(due[first] + waits[first], int64_t{1} << 61);
    const int64_t now = std::ranges::min(due);
    for (int64_t& time : due) time -= now;
    return first;
  }

  int32_t Take() {
    return Take([](int32_t /*task*/) { return true; });
  }

  // Both are by task.
  std::vector<int64_t> waits;
  std::vector<int64_t> due;
};

}  // namespace vtrain::dataset
