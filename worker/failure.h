// How an attempt's end reaches its coordinator.
#pragma once

#include <functional>

#include <absl/status/status.h>

namespace vtrain::worker {

// Tensor code throws. This keeps the cause and leaves the stack trace to the log.
absl::Status Guarded(const std::function<absl::Status()>& work);

// One of common/worker_exit.h: it says whether another attempt could do better. Files that
// fail once it `has_trained` on them point to the storage, and not to the job.
int ExitCodeOf(const absl::Status& status, bool has_trained);

}  // namespace vtrain::worker
