// Scheduling policy, as a function with no state and no effects.
#pragma once

#include <string>
#include <vector>

namespace vtrain::server {

struct ClusterSnapshot {
  struct Waiting {
    std::string job_id;
    int workers;
  };
  std::vector<Waiting> queue;  // Oldest first.
  std::vector<int> free_slots;
};

struct Placement {
  std::string job_id;
  std::vector<int> slots;  // One for each rank.
};

// First come, first served. A job gets all its slots or none, and no later job overtakes it, so a
// large one is never starved.
std::vector<Placement> Schedule(const ClusterSnapshot& snapshot);

}  // namespace vtrain::server
