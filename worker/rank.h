#pragma once

#include <memory>
#include <optional>
#include <string>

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
  Rank(const RankOptions& options, report::CoordinatorLink& link)
      : options_(options), link_(link) {}

  // Meets the other ranks, and trains. CANCELLED means stopped on request, with nothing lost.
  absl::Status Run();

 private:
  absl::StatusOr<v1::JobSpec> Meet();
  absl::Status ClaimOutput(v1::JobSpec& spec);

  RankOptions options_;
  report::CoordinatorLink& link_;
  FileSystem files_;
  std::optional<checkpoint::Attempt> attempt_;
  parallel::Membership membership_;
  std::optional<parallel::Group> group_;
};

}  // namespace vtrain::worker
