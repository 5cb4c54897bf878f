// Settings of the whole worker process.
#pragma once

#include <filesystem>

#include <absl/status/status.h>

namespace vtrain::worker {

// Turns SIGTERM and SIGINT into StopRequested(), and SIGUSR1 into one true TakeSaveRequest().
void CatchSignals();
bool StopRequested();
bool TakeSaveRequest();
// Requests a stop that nobody else will enforce, so the process also kills itself in due time.
void StopForGood();

// Appends both standard streams, and so every library's messages, to a file.
absl::Status RedirectOutput(const std::filesystem::path& log);

}  // namespace vtrain::worker
