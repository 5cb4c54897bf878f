// Writes what `torch.save` writes of a dict of tensors, for programs that read nothing else.
#pragma once

#include <absl/status/status.h>

#include "worker/checkpoint/lazy_tensors.h"

namespace vtrain::checkpoint {

// A trainer's checkpoint has the tensors under `entry`, beside a `counter` of steps, which is 0.
struct Wrapping {
  std::string entry, counter;
};

// Holds one tensor at a time, and syncs. `torch.load` takes the file with `weights_only`.
absl::Status WriteTorchFile(const LazyTensors& tensors, WritableFile& file,
                            const Wrapping& wrapping = {});

}  // namespace vtrain::checkpoint
