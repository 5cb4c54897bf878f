// `vt-worker reconstruct`, which `vtctl reconstruct` runs.
#pragma once

#include <absl/status/status.h>

namespace vtrain::reconstruct {

// Reads a binary ReconstructionRequest from standard input, and answers with a delimited
// Reconstruction. Lines of "progress DONE TOTAL" go to standard error.
absl::Status Serve();

}  // namespace vtrain::reconstruct
