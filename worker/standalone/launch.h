// What torchrun or Slurm tells a process about its place in a job.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/host_address.h"

namespace vtrain::standalone {

struct Launch {
  std::string launcher;  // "torchrun" or "srun"; empty for a process that is alone.
  int rank = 0;
  int workers = 1;
  int local_rank = 0;
  int machine_workers = 1;
  int threads = 0;  // 0 if the launcher names no number.

  // The rendezvous store, which rank 0 serves unless the launcher does.
  std::string store_host = worker::kLoopback;
  int store_port = 0;
  bool launcher_serves_store = false;
  // Keeps jobs apart that come upon the same store.
  std::string run_id;

  bool on_one_machine() const { return machine_workers == workers; }
};

// Returns an environment variable, or "" if it is not set.
using Variables = std::function<std::string(const char*)>;

// torchrun's variables outrank Slurm's, since srun may start one torchrun on each machine.
absl::StatusOr<Launch> ReadLaunch(const Variables& variables);

// "gpu-[08-11,20],login" gives "gpu-08".
absl::StatusOr<std::string> FirstNode(std::string_view node_list);

// Which of the GPUs that the process sees is its own. There is at least one.
absl::StatusOr<int> ChooseGpu(const Launch& launch, int visible_gpus);

// `gpus` has each rank's as "UUID of HOST", or "" where the driver does not tell.
absl::Status RefuseSharedGpus(const std::vector<std::string>& gpus);

// Resolves a spec for this launch. Errors start with the key at fault.
absl::StatusOr<v1::JobSpec> FitToLaunch(v1::JobSpec spec, const Launch& launch);

}  // namespace vtrain::standalone
