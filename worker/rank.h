#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <ATen/ATen.h>
#include <absl/status/status.h>

#include "common/file_system.h"
#include "worker/checkpoint/run_folder.h"
#include "worker/engine/recipe.h"
#include "worker/host_address.h"
#include "worker/parallel/group.h"
#include "worker/report/coordinator_link.h"

namespace vtrain::worker {

struct RankOptions {
  int rank = 0;
  int workers = 1;
  int machine_workers = 1;       // Those of them on this machine.
  std::string host = kLoopback;  // Where this rank listens for the others.
  at::Device device = at::kCPU;
};

// One process's share of an attempt. It keeps its connections until it is destroyed, so that a
// failure can be reported before the other ranks notice it and report their own.
class Rank {
 public:
  Rank(RankOptions options, report::EventSink& events)
      : options_(std::move(options)), events_(events) {}

  // Meets the other ranks through the coordinator, and trains its job.
  absl::Status Join(report::CoordinatorLink& link);
  // Trains with the ranks that share `store`; rank 0's spec counts. CANCELLED means stopped on
  // request, with nothing lost.
  absl::Status Run(c10::intrusive_ptr<c10d::Store> store, v1::JobSpec spec);

 private:
  absl::Status ClaimOutput(v1::JobSpec& spec);

  RankOptions options_;
  report::EventSink& events_;
  FileSystem files_;
  checkpoint::Claimant claimant_;
  std::optional<checkpoint::Attempt> attempt_;
  c10::intrusive_ptr<c10d::Store> store_;
  std::optional<parallel::Group> group_;
};

}  // namespace vtrain::worker
