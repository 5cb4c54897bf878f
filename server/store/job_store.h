#pragma once

#include <condition_variable>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "common/file_descriptor.h"
#include "server/store/database.h"
#include "vtrain/state/v1/state.pb.h"
#include "vtrain/v1/job_service.pb.h"

namespace vtrain::server {

struct JobRecord {
  v1::Job job;
  state::v1::Supervision supervision;
  int64_t last_cursor = 0;
};

// A record's new contents, and the events that lead up to its last cursor.
struct JobChange {
  std::shared_ptr<const JobRecord> record;
  std::vector<v1::Event> events;
};

// Jobs and their event logs on disk. A write that returns OK survives a power cut. One thread may
// write at a time. Any number may read meanwhile, and never wait for the writer.
class JobStore {
 public:
  struct Summary {
    std::string id;
    std::string owner;
    v1::JobState state;
  };

  // Creates the folder if need be, and keeps other coordinators out of it. A store that is not
  // `durable` never syncs.
  static absl::StatusOr<std::unique_ptr<JobStore>> Open(const std::filesystem::path& folder,
                                                        bool durable = true);

  absl::Status Add(const JobChange& change, std::string_view request_id);
  // All or nothing.
  absl::Status Update(std::span<const JobChange> changes);
  absl::Status Delete(std::string_view id);
  // The error after which the disk may have lost what was written. All writes fail from then on.
  absl::Status broken() const;

  absl::StatusOr<v1::Job> Get(std::string_view id) const;
  absl::StatusOr<std::optional<v1::Job>> FindRequest(std::string_view request_id) const;
  absl::StatusOr<v1::ListJobsResponse> List(const v1::ListJobsRequest& request) const;
  // Oldest first.
  absl::StatusOr<std::vector<JobRecord>> Unfinished() const;
  absl::StatusOr<std::map<v1::JobState, int64_t>> CountByState() const;

  // These three return a few. Named jobs come with `user`'s first, then unfinished, then newest.
  absl::StatusOr<std::vector<Summary>> Named(std::string_view name, std::string_view user) const;
  absl::StatusOr<std::vector<std::string>> IdsStartingWith(const std::string& prefix) const;
  absl::StatusOr<std::vector<std::string>> NamesStartingWith(const std::string& prefix) const;

  // One page, ascending.
  absl::StatusOr<std::vector<v1::Event>> EventsAfter(std::string_view id, int64_t cursor) const;
  // One page, descending.
  absl::StatusOr<std::vector<v1::Event>> EventsBefore(std::string_view id, int64_t cursor) const;

 private:
  JobStore(FileDescriptor lock, Database writer, std::vector<Database> readers)
      : lock_(std::move(lock)), writer_(std::move(writer)), idle_readers_(std::move(readers)) {}

  absl::Status Write(const std::function<absl::Status()>& work);
  absl::Status Append(const std::vector<v1::Event>& events);
  absl::StatusOr<std::vector<Database::Row>> Read(
      const char* sql, const std::vector<Database::Value>& values = {}) const;

  FileDescriptor lock_;
  Database writer_;
  mutable std::mutex mutex_;
  mutable std::condition_variable reader_returned_;
  mutable std::vector<Database> idle_readers_;
  absl::Status broken_;
};

}  // namespace vtrain::server
