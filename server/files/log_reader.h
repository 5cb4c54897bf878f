#pragma once

#include <optional>
#include <utility>

#include <absl/status/statusor.h>

#include "server/files/run_files.h"

namespace vtrain::server {

// Reads one rank's logs as StreamLogs asks, while they grow. Not thread-safe.
class LogReader {
 public:
  LogReader(RunFiles files, v1::StreamLogsRequest request)
      : files_(std::move(files)), request_(std::move(request)) {}

  // Empty if there is nothing more for now. Unless `complete`, an unfinished line is held back.
  absl::StatusOr<std::optional<v1::StreamLogsResponse>> Next(bool complete);
  bool found_a_log() const { return attempt_ > 0; }

 private:
  // Those for which the rank has a log, ascending.
  absl::StatusOr<std::vector<int>> Attempts() const;
  absl::Status Open(int attempt);
  absl::Status SeekToTail();

  RunFiles files_;
  v1::StreamLogsRequest request_;
  RunFiles::File file_;
  int attempt_ = 0;
  int64_t offset_ = 0;
};

}  // namespace vtrain::server
