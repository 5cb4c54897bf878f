#include "server/store/job_store.h"

#include <array>

#include "common/file_system.h"
#include "common/status.h"

namespace vtrain::server {
namespace {

using Blob = Database::Blob;

// Jobs and events are stored as their Protobuf messages, so new fields need no migration.
constexpr std::array kSchema{
    "CREATE TABLE jobs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, "
    "request_id TEXT UNIQUE, state INTEGER NOT NULL, job BLOB NOT NULL)",
    "CREATE INDEX jobs_by_state ON jobs (state)",
    "CREATE TABLE events (job_id TEXT NOT NULL, cursor INTEGER NOT NULL, event BLOB NOT NULL, "
    "PRIMARY KEY (job_id, cursor)) WITHOUT ROWID",
    "PRAGMA user_version = 1",
};

absl::Status Prepare(Database& database, const std::filesystem::path& path) {
  VT_ASSIGN_OR_RETURN(const auto rows, database.Query("PRAGMA user_version"));
  const std::string& version = rows[0][0];
  if (version != "0" && version != "1") {
    return Refused(path.string(), " was written by a newer vtrain");
  }
  VT_RETURN_IF_ERROR(database.Execute("PRAGMA journal_mode = WAL"));
  VT_RETURN_IF_ERROR(database.Execute("PRAGMA synchronous = FULL"));
  if (version == "1") return absl::OkStatus();
  return database.Transact([&] {
    for (const char* statement : kSchema) VT_RETURN_IF_ERROR(database.Execute(statement));
    return absl::OkStatus();
  });
}

template <typename Message>
absl::StatusOr<std::vector<Message>> Parse(const absl::StatusOr<std::vector<Database::Row>>& rows) {
  if (!rows.ok()) return rows.status();
  std::vector<Message> messages;
  for (const Database::Row& row : *rows) {
    if (!messages.emplace_back().ParseFromString(row[0])) {
      return Damaged("a record in the coordinator's database is damaged");
    }
  }
  return messages;
}

}  // namespace

absl::StatusOr<JobStore> JobStore::Open(const std::filesystem::path& folder) {
  if (folder.empty()) {
    VT_ASSIGN_OR_RETURN(Database database, Database::Open(":memory:"));
    VT_RETURN_IF_ERROR(Prepare(database, folder));
    return JobStore({}, std::move(database));
  }
  VT_RETURN_IF_ERROR(FileSystem().EnsureFolder(folder));
  absl::StatusOr<FileDescriptor> lock = LockFile(folder / "lock");
  if (absl::IsUnavailable(lock.status())) {
    return Refused("another vt-server is using ", folder.string());
  }
  VT_RETURN_IF_ERROR(lock.status());
  const std::filesystem::path path = std::filesystem::absolute(folder) / "vtrain.db";
  VT_ASSIGN_OR_RETURN(Database database, Database::Open(path));
  VT_RETURN_IF_ERROR(Prepare(database, path));
  return JobStore(*std::move(lock), std::move(database));
}

absl::Status JobStore::Put(const v1::Job& job, std::span<v1::Event> events,
                           std::string_view request_id) {
  return database_.Transact([&]() -> absl::Status {
    VT_RETURN_IF_ERROR(database_.Execute(
        "INSERT INTO jobs (id, request_id, state, job) VALUES (?, NULLIF(?, ''), ?, ?) "
        "ON CONFLICT (id) DO UPDATE SET state = excluded.state, job = excluded.job",
        {job.id(), request_id, int64_t{job.state()}, Blob{job.SerializeAsString()}}));
    VT_ASSIGN_OR_RETURN(
        const auto last,
        database_.Query("SELECT IFNULL(MAX(cursor), 0) FROM events WHERE job_id = ?", {job.id()}));
    for (int64_t cursor = std::stoll(last[0][0]); v1::Event& event : events) {
      event.set_cursor(++cursor);
      VT_RETURN_IF_ERROR(database_.Execute("INSERT INTO events VALUES (?, ?, ?)",
                                           {job.id(), cursor, Blob{event.SerializeAsString()}}));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::Job> JobStore::Get(std::string_view id) {
  VT_ASSIGN_OR_RETURN(const auto jobs,
                      Parse<v1::Job>(database_.Query("SELECT job FROM jobs WHERE id = ?", {id})));
  if (jobs.empty()) return absl::NotFoundError(absl::StrCat("there is no job '", id, "'"));
  return jobs.front();
}

absl::StatusOr<std::optional<v1::Job>> JobStore::FindRequest(std::string_view request_id) {
  VT_ASSIGN_OR_RETURN(
      const auto jobs,
      Parse<v1::Job>(database_.Query("SELECT job FROM jobs WHERE request_id = ?", {request_id})));
  return jobs.empty() ? std::nullopt : std::optional(jobs.front());
}

absl::StatusOr<std::vector<v1::Job>> JobStore::List(std::string_view after_id, int64_t limit) {
  if (!after_id.empty() && absl::IsNotFound(Get(after_id).status())) {
    return Invalid("page_token: is not one that this server gave out");
  }
  return Parse<v1::Job>(database_.Query(
      "SELECT job FROM jobs WHERE number < IFNULL((SELECT number FROM jobs WHERE id = ?), 1 << 62) "
      "ORDER BY number DESC LIMIT ?",
      {after_id, limit}));
}

absl::StatusOr<std::vector<v1::Job>> JobStore::Unfinished() {
  return Parse<v1::Job>(
      database_.Query("SELECT job FROM jobs WHERE state IN (?, ?, ?) ORDER BY number",
                      {int64_t{v1::JOB_STATE_QUEUED}, int64_t{v1::JOB_STATE_RUNNING},
                       int64_t{v1::JOB_STATE_CANCELLING}}));
}

absl::StatusOr<std::map<v1::JobState, int64_t>> JobStore::CountByState() {
  VT_ASSIGN_OR_RETURN(const auto rows,
                      database_.Query("SELECT state, COUNT(*) FROM jobs GROUP BY state"));
  std::map<v1::JobState, int64_t> counts;
  for (const Database::Row& row : rows) {
    counts[static_cast<v1::JobState>(std::stoi(row[0]))] = std::stoll(row[1]);
  }
  return counts;
}

absl::StatusOr<std::vector<v1::Event>> JobStore::Events(std::string_view id, int64_t after_cursor,
                                                        int64_t limit) {
  return Parse<v1::Event>(database_.Query(
      "SELECT event FROM events WHERE job_id = ? AND cursor > ? ORDER BY cursor LIMIT ?",
      {id, after_cursor, limit}));
}

}  // namespace vtrain::server
