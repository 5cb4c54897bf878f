// The work of `vtctl sample`.
#pragma once

#include <absl/status/status.h>

namespace vtrain::sample {

// Reads a SamplingRequest from standard input, and answers with a delimited Samples.
absl::Status Serve();

}  // namespace vtrain::sample
