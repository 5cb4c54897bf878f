// Scheduling policy, as a function with no state and no effects.
//
// Jobs are served by priority, then by ticket, then by fair share. A job gets a ticket when it is
// given slots, or when a later job overtakes it, and keeps it through restarts. It may preempt
// only jobs that stand below it in that order, so preemption cannot go round in a circle, and a
// job that backfills runs only until the one it overtook can start. No estimate of any job's
// length is needed.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace vtrain::server {

struct Contender {
  std::string job_id;
  std::string owner;
  int priority = 0;
  int64_t ticket = 0;  // 0 for none; lower ones come first.
};

struct ClusterSnapshot {
  struct Running : Contender {
    std::vector<int> slots;
    bool stopping = false;  // Its slots will be free soon.
  };
  struct Waiting : Contender {
    std::vector<int> worker_counts;  // Largest first.
    bool backing_off = false;        // It may not start yet, but keeps its claim to free slots.
  };
  int slots = 0;
  std::vector<Running> running;
  std::vector<Waiting> queue;                  // Oldest first.
  std::map<std::string, double> recent_slots;  // By owner.
};

struct Plan {
  struct Start {
    std::string job_id;
    int64_t ticket;
    std::vector<int> slots;  // One for each rank.
  };
  struct Preemption {
    std::string job_id;
    std::string for_job_id;
    bool keeps_ticket;  // A job that had only backfilled returns to where it came from.
  };
  struct Wait {
    enum class Cause { kTooFewSlots, kSlotsBeingFreed, kBackingOff };
    std::string job_id;
    int64_t ticket;  // To be stored, if it is new.
    Cause cause;
    int needed;
    int available;  // Free slots that no job ahead has a claim to.
    int ahead;      // Jobs that wait in front of it.
  };
  std::vector<Start> starts;
  std::vector<Preemption> preemptions;
  std::vector<Wait> waits;  // One for each queued job that does not start.
};

Plan Schedule(const ClusterSnapshot& snapshot);

}  // namespace vtrain::server
