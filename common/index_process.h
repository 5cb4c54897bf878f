#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "common/file_descriptor.h"
#include "common/subprocess.h"
#include "vtrain/v1/job.pb.h"

namespace vtrain {

// A running `vt-data index`. It ends with this object, or with the thread that started it. Not
// thread-safe.
class IndexProcess {
 public:
  static absl::StatusOr<IndexProcess> Start(const std::filesystem::path& program,
                                            const v1::JobSpec& spec,
                                            std::vector<std::string> flags);

  // Empty while it runs. INVALID_ARGUMENT starts with the key at fault, and CANCELLED means that
  // it ran out of patience.
  std::optional<absl::Status> Poll();
  // Empty unless it has moved since the previous call.
  std::optional<v1::IndexProgress> TakeProgress();

 private:
  IndexProcess(Subprocess process, FileDescriptor output, FileDescriptor errors)
      : process_(std::move(process)), output_(std::move(output)), errors_(std::move(errors)) {}

  Subprocess process_;
  FileDescriptor output_;
  FileDescriptor errors_;
  int64_t errors_read_ = 0;
};

}  // namespace vtrain
