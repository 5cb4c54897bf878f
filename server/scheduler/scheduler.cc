#include "server/scheduler/scheduler.h"

#include <span>

namespace vtrain::server {

std::vector<Placement> Schedule(const ClusterSnapshot& snapshot) {
  std::vector<Placement> placements;
  std::span<const int> free = snapshot.free_slots;
  for (const auto& [job_id, workers] : snapshot.queue) {
    if (workers > std::ssize(free)) break;
    placements.push_back({job_id, {free.begin(), free.begin() + workers}});
    free = free.subspan(workers);
  }
  return placements;
}

}  // namespace vtrain::server
