#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "common/file_descriptor.h"
#include "server/store/database.h"
#include "vtrain/v1/job.pb.h"

namespace vtrain::server {

// Jobs and their event logs on disk. A write that returns OK survives a power cut. Not thread-safe.
class JobStore {
 public:
  // Creates the folder if need be, and keeps other coordinators out of it. With an empty path,
  // the store is in memory.
  static absl::StatusOr<JobStore> Open(const std::filesystem::path& folder);

  // Adds or replaces the job and appends the events, setting their cursors, all or nothing. A
  // request id counts only when the job is added.
  absl::Status Put(const v1::Job& job, std::span<v1::Event> events,
                   std::string_view request_id = "");

  absl::StatusOr<v1::Job> Get(std::string_view id);
  absl::StatusOr<std::optional<v1::Job>> FindRequest(std::string_view request_id);
  // Newest first, starting after the job `after_id` unless that is empty.
  absl::StatusOr<std::vector<v1::Job>> List(std::string_view after_id, int64_t limit);
  // Oldest first.
  absl::StatusOr<std::vector<v1::Job>> Unfinished();
  absl::StatusOr<std::map<v1::JobState, int64_t>> CountByState();
  absl::StatusOr<std::vector<v1::Event>> Events(std::string_view id, int64_t after_cursor,
                                                int64_t limit);

 private:
  JobStore(FileDescriptor lock, Database database)
      : lock_(std::move(lock)), database_(std::move(database)) {}

  FileDescriptor lock_;
  Database database_;
};

}  // namespace vtrain::server
