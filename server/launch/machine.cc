#include "server/launch/machine.h"

#include <algorithm>
#include <cstdlib>

#include <absl/log/log.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "common/status.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "common/usable_cores.h"

namespace vtrain::server {
namespace {

// A CPU build of the worker can use none.
absl::StatusOr<bool> UsesGpus(const std::filesystem::path& worker) {
  VT_ASSIGN_OR_RETURN(const Captured answer,
                      RunAndCapture({worker, "devices"}, "", [] { return false; }));
  if (int gpus = 0; answer.exit.Is(0) && absl::SimpleAtoi(answer.output, &gpus)) return gpus > 0;
  return Refused(worker.string(), " ", answer.exit.Describe(), ": ",
                 absl::StripAsciiWhitespace(answer.errors));
}

absl::StatusOr<std::vector<Gpu>> UsableGpus(const std::filesystem::path& worker) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && *visible == '\0') return std::vector<Gpu>();
  absl::StatusOr<std::vector<Gpu>> gpus = FindGpus();
  if (gpus.ok() && gpus->empty()) return gpus;
  VT_ASSIGN_OR_RETURN(const bool used, UsesGpus(worker));
  if (!used) return std::vector<Gpu>();
  VT_RETURN_IF_ERROR(gpus.status());
  if (visible != nullptr) gpus = VisibleGpus(*gpus, visible);
  const size_t silent = std::erase_if(*gpus, [](const Gpu& gpu) { return gpu.uuid.empty(); });
  LOG_IF(WARNING, silent > 0) << "left out " << Counted(silent, "GPU") << " that NVML cannot reach";
  return gpus;
}

}  // namespace

absl::StatusOr<Machine> InspectMachine(const std::filesystem::path& worker, int slots,
                                       int min_slots) {
  Machine machine{.cores = UsableCores()};
  VT_ASSIGN_OR_RETURN(machine.gpus, UsableGpus(worker));
  const int gpus = static_cast<int>(machine.gpus.size());
  if (gpus == 0) {
    machine.slots = slots > 0 ? slots : std::max(2, machine.cores);
    return machine;
  }
  if (const int needed = min_slots > 0 ? min_slots : slots; needed > gpus) {
    return Invalid(needed, " workers were asked for, but this machine has ", Counted(gpus, "GPU"));
  }
  machine.slots = slots > 0 ? std::min(slots, gpus) : gpus;
  machine.gpus.resize(machine.slots);
  return machine;
}

}  // namespace vtrain::server
