// What every way of starting a worker puts into its environment, unless the variable is set.
#pragma once

#include <vector>

namespace vtrain {

struct DefaultVariable {
  const char* name;
  const char* value;
};

// `loopback`: all of the job's workers reach each other there.
inline std::vector<DefaultVariable> WorkerDefaults(bool loopback) {
  // Idle OpenMP threads otherwise spin for 200 ms, on cores that decoders and other jobs need.
  std::vector<DefaultVariable> defaults = {{"KMP_BLOCKTIME", "1"}};
  // NCCL otherwise may pick an interface that is up but leads nowhere.
  if (loopback) defaults.push_back({"NCCL_SOCKET_IFNAME", "lo"});
  return defaults;
}

}  // namespace vtrain
