#include "server/launch/machine.h"

#include <sched.h>

#include <algorithm>
#include <fstream>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "common/status.h"
#include "common/subprocess.h"
#include "common/text.h"

namespace vtrain::server {
namespace {

int UsableCores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : sysconf(_SC_NPROCESSORS_ONLN);
  // A container sees all of the host's cores, however small its quota.
  int64_t quota = 0, period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, (quota + period - 1) / period);
  }
  return static_cast<int>(cores);
}

}  // namespace

absl::StatusOr<Machine> InspectMachine(const std::filesystem::path& worker, int slots) {
  VT_ASSIGN_OR_RETURN(const Captured answer,
                      RunAndCapture({worker, "devices"}, "", [] { return false; }));
  int gpus = 0;
  if (!answer.exit.Is(0) || !absl::SimpleAtoi(answer.output, &gpus)) {
    return Refused(worker.string(), " ", answer.exit.Describe(), ": ",
                   absl::StripAsciiWhitespace(answer.errors));
  }
  if (gpus > 0 && slots > gpus) {
    return Invalid(slots, " workers were asked for, but this machine has ", Counted(gpus, "GPU"));
  }
  const int cores = UsableCores();
  if (slots == 0) slots = gpus > 0 ? gpus : std::max(2, cores);
  return Machine{cores, slots, gpus > 0};
}

}  // namespace vtrain::server
