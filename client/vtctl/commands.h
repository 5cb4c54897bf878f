// vtctl's commands. Results go to standard output, and progress to standard error.
#pragma once

#include <string>
#include <vector>

#include <absl/status/status.h>

namespace vtrain::vtctl {

// The exit code after Ctrl-C.
inline constexpr int kInterrupted = 130;

struct Arguments {
  std::string server;  // Empty unless --server was given.
  std::string format = "text";
  std::string spec_file;
  std::vector<std::string> overrides;
  std::string job_id;
  std::string checkpoint, model_folder, weights;  // For `export`.

  bool json() const { return format == "json"; }
};

// Run, Watch and Wait return OK only if the job succeeded. Run returns CANCELLED after Ctrl-C.
absl::Status Run(const Arguments& arguments);
absl::Status Submit(const Arguments& arguments);
absl::Status Watch(const Arguments& arguments);
absl::Status Wait(const Arguments& arguments);
absl::Status Get(const Arguments& arguments);
absl::Status List(const Arguments& arguments);
absl::Status Cancel(const Arguments& arguments);
absl::Status Save(const Arguments& arguments);
absl::Status Export(const Arguments& arguments);

}  // namespace vtrain::vtctl
