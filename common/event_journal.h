// A worker's copy on disk of the events that its coordinator has not acknowledged. It outlives
// both, so that a worker may end, or be killed, while its coordinator is away.
#pragma once

#include <filesystem>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "common/file_descriptor.h"
#include "vtrain/v1/job.pb.h"

namespace vtrain {

// Not thread-safe.
class EventJournal {
 public:
  static absl::StatusOr<EventJournal> Create(const std::filesystem::path& path);
  // Up to a torn end. Some of them may have been acknowledged.
  static std::vector<v1::Event> Read(const std::filesystem::path& path);

  // After a failure, nothing more is taken until all is acknowledged, so there is never a gap.
  void Append(const v1::Event& event);
  void NoteAllAcknowledged();
  bool complete() const { return complete_; }

 private:
  explicit EventJournal(FileDescriptor file) : file_(std::move(file)) {}

  FileDescriptor file_;
  size_t bytes_ = 0;
  bool complete_ = true;
};

}  // namespace vtrain
