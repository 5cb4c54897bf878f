#include "server/store/job_store.h"

#include <algorithm>
#include <limits>

#include <absl/strings/numbers.h>

#include "common/file_system.h"
#include "common/status.h"
#include "server/store/migrations.h"

namespace vtrain::server {
namespace {

using Blob = Database::Blob;
using Rows = absl::StatusOr<std::vector<Database::Row>>;

constexpr int kReaders = 4;
constexpr int64_t kEventsInPage = 256;
constexpr int64_t kFinalStates =
    1 << v1::JOB_STATE_SUCCEEDED | 1 << v1::JOB_STATE_FAILED | 1 << v1::JOB_STATE_CANCELLED;

absl::Status Parse(const std::string& bytes, google::protobuf::Message& message) {
  if (message.ParseFromString(bytes)) return absl::OkStatus();
  return Damaged("a record in the coordinator's database is damaged");
}

template <typename Message>
absl::StatusOr<std::vector<Message>> ParseAll(const Rows& rows) {
  VT_RETURN_IF_ERROR(rows.status());
  std::vector<Message> messages;
  for (const Database::Row& row : *rows) VT_RETURN_IF_ERROR(Parse(row[0], messages.emplace_back()));
  return messages;
}

absl::StatusOr<std::vector<std::string>> FirstColumn(const Rows& rows) {
  VT_RETURN_IF_ERROR(rows.status());
  std::vector<std::string> column;
  for (const Database::Row& row : *rows) column.push_back(row[0]);
  return column;
}

absl::StatusOr<int64_t> StateMask(const v1::ListJobsRequest& request) {
  int64_t mask = request.states().empty() ? -1 : 0;
  for (const int state : request.states()) {
    if (state == v1::JOB_STATE_UNSPECIFIED || !v1::JobState_IsValid(state)) {
      return Invalid("states: ", state, " is not a job's state");
    }
    mask |= 1 << state;
  }
  return mask;
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobStore>> JobStore::Open(const std::filesystem::path& folder,
                                                         bool durable) {
  VT_RETURN_IF_ERROR(FileSystem().EnsureFolder(folder));
  absl::StatusOr<FileDescriptor> lock = LockFile(folder / "lock");
  if (absl::IsUnavailable(lock.status())) {
    return Refused("another vt-server is using ", folder.string());
  }
  VT_RETURN_IF_ERROR(lock.status());
  const std::filesystem::path path = std::filesystem::absolute(folder) / "vtrain.db";
  VT_ASSIGN_OR_RETURN(Database writer, Database::Open(path));
  VT_RETURN_IF_ERROR(
      writer.Execute(durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = OFF"));
  VT_RETURN_IF_ERROR(Migrate(writer));
  std::vector<Database> readers(kReaders);
  for (Database& reader : readers) {
    VT_ASSIGN_OR_RETURN(reader, Database::Open(path));
  }
  return std::unique_ptr<JobStore>(
      new JobStore(*std::move(lock), std::move(writer), std::move(readers)));
}

absl::Status JobStore::broken() const {
  const std::scoped_lock lock(mutex_);
  return broken_;
}

absl::Status JobStore::Write(const std::function<absl::Status()>& work) {
  VT_RETURN_IF_ERROR(broken());
  const absl::Status status = writer_.Transact(work);
  // After a failed sync, the kernel drops the pages and lets the next sync succeed.
  const std::scoped_lock lock(mutex_);
  if (absl::IsDataLoss(status)) broken_ = status;
  return status;
}

Rows JobStore::Read(const char* sql, const std::vector<Database::Value>& values) const {
  std::unique_lock lock(mutex_);
  reader_returned_.wait(lock, [this] { return !idle_readers_.empty(); });
  Database reader = std::move(idle_readers_.back());
  idle_readers_.pop_back();
  lock.unlock();
  Rows rows = reader.Query(sql, values);
  lock.lock();
  idle_readers_.push_back(std::move(reader));
  reader_returned_.notify_one();
  return rows;
}

absl::Status JobStore::Append(const std::vector<v1::Event>& events) {
  for (const v1::Event& event : events) {
    VT_RETURN_IF_ERROR(
        writer_.Execute("INSERT INTO events VALUES (?, ?, ?)",
                        {event.job_id(), event.cursor(), Blob{event.SerializeAsString()}}));
  }
  return absl::OkStatus();
}

absl::Status JobStore::Add(const JobChange& change, std::string_view request_id) {
  const v1::Job& job = change.record->job;
  return Write([&] {
    VT_RETURN_IF_ERROR(writer_.Execute(
        "INSERT INTO jobs (id, request_id, state, owner, name, job, supervision) "
        "VALUES (?, NULLIF(?, ''), ?, ?, ?, ?, ?)",
        {job.id(), request_id, int64_t{job.state()}, job.owner(), job.spec().name(),
         Blob{job.SerializeAsString()}, Blob{change.record->supervision.SerializeAsString()}}));
    return Append(change.events);
  });
}

absl::Status JobStore::Update(std::span<const JobChange> changes) {
  return Write([&] {
    for (const auto& [record, events] : changes) {
      const v1::Job& job = record->job;
      VT_RETURN_IF_ERROR(
          writer_.Execute("UPDATE jobs SET job = ?, supervision = ? WHERE id = ?",
                          {Blob{job.SerializeAsString()},
                           Blob{record->supervision.SerializeAsString()}, job.id()}));
      // Apart, so that a mere step rewrites no index.
      if (std::ranges::any_of(events, &v1::Event::has_state_changed)) {
        VT_RETURN_IF_ERROR(writer_.Execute("UPDATE jobs SET state = ? WHERE id = ?",
                                           {int64_t{job.state()}, job.id()}));
      }
      VT_RETURN_IF_ERROR(Append(events));
    }
    return absl::OkStatus();
  });
}

absl::Status JobStore::Delete(std::string_view id) {
  return Write([&] {
    VT_RETURN_IF_ERROR(writer_.Execute("DELETE FROM events WHERE job_id = ?", {id}));
    return writer_.Execute("DELETE FROM jobs WHERE id = ?", {id});
  });
}

absl::StatusOr<v1::Job> JobStore::Get(std::string_view id) const {
  VT_ASSIGN_OR_RETURN(const auto jobs,
                      ParseAll<v1::Job>(Read("SELECT job FROM jobs WHERE id = ?", {id})));
  if (jobs.empty()) return absl::NotFoundError(absl::StrCat("there is no job '", id, "'"));
  return jobs.front();
}

absl::StatusOr<std::optional<v1::Job>> JobStore::FindRequest(std::string_view request_id) const {
  VT_ASSIGN_OR_RETURN(
      const auto jobs,
      ParseAll<v1::Job>(Read("SELECT job FROM jobs WHERE request_id = ?", {request_id})));
  return jobs.empty() ? std::nullopt : std::optional(jobs.front());
}

absl::StatusOr<v1::ListJobsResponse> JobStore::List(const v1::ListJobsRequest& request) const {
  // gRPC clients take 4 MiB unless told otherwise.
  constexpr size_t kMostBytes = 3'000'000;
  if (request.page_size() < 0) return Invalid("page_size: must not be negative");
  const int size = request.page_size() == 0 ? 100 : std::min(request.page_size(), 1000);
  int64_t newest = std::numeric_limits<int64_t>::max();
  if (!request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &newest)) {
    return Invalid("page_token: is not one that this server gave out");
  }
  if (request.name().size() > 1000) return Invalid("name: is longer than 1000 bytes");
  VT_ASSIGN_OR_RETURN(const int64_t states, StateMask(request));
  VT_ASSIGN_OR_RETURN(
      const auto numbers,
      FirstColumn(Read("SELECT number FROM jobs INDEXED BY jobs_to_filter WHERE number <= ?1 "
                       "AND (1 << state) & ?2 AND (?3 = '' OR owner = ?3) "
                       "AND (?4 = '' OR name GLOB ?4) ORDER BY number DESC LIMIT ?5",
                       {newest, states, request.owner(), request.name(), int64_t{size} + 1})));
  v1::ListJobsResponse page;
  size_t bytes = 0;
  for (int count = 0; const std::string& number : numbers) {
    VT_ASSIGN_OR_RETURN(const auto rows, Read("SELECT job FROM jobs WHERE number = ?", {number}));
    if (!rows.empty()) bytes += rows[0][0].size();
    if (++count > size || bytes > kMostBytes) {
      page.set_next_page_token(number);
      break;
    }
    if (!rows.empty()) VT_RETURN_IF_ERROR(Parse(rows[0][0], *page.add_jobs()));
  }
  return page;
}

absl::StatusOr<std::vector<JobRecord>> JobStore::Unfinished() const {
  VT_ASSIGN_OR_RETURN(
      const auto rows,
      Read("SELECT job, supervision, (SELECT MAX(cursor) FROM events WHERE job_id = id) FROM jobs "
           "INDEXED BY jobs_to_filter WHERE NOT (1 << state) & ? ORDER BY number",
           {kFinalStates}));
  std::vector<JobRecord> records;
  for (const Database::Row& row : rows) {
    JobRecord& record = records.emplace_back();
    VT_RETURN_IF_ERROR(Parse(row[0], record.job));
    VT_RETURN_IF_ERROR(Parse(row[1], record.supervision));
    record.last_cursor = std::stoll(row[2]);
  }
  return records;
}

absl::StatusOr<std::map<v1::JobState, int64_t>> JobStore::CountByState() const {
  VT_ASSIGN_OR_RETURN(const auto rows, Read("SELECT state, COUNT(*) FROM jobs GROUP BY state"));
  std::map<v1::JobState, int64_t> counts;
  for (const Database::Row& row : rows) {
    counts[static_cast<v1::JobState>(std::stoi(row[0]))] = std::stoll(row[1]);
  }
  return counts;
}

absl::StatusOr<std::vector<JobStore::Summary>> JobStore::Named(std::string_view name,
                                                               std::string_view user) const {
  VT_ASSIGN_OR_RETURN(const auto rows,
                      Read("SELECT id, owner, state FROM jobs WHERE name = ? ORDER BY owner != ?, "
                           "(1 << state) & ? != 0, number DESC LIMIT 5",
                           {name, user, kFinalStates}));
  std::vector<Summary> jobs;
  jobs.reserve(rows.size());
  for (const Database::Row& row : rows) {
    jobs.push_back({row[0], row[1], static_cast<v1::JobState>(std::stoi(row[2]))});
  }
  return jobs;
}

// No UTF-8 text holds the byte 0xff, so it sorts after every continuation.
absl::StatusOr<std::vector<std::string>> JobStore::IdsStartingWith(
    const std::string& prefix) const {
  return FirstColumn(
      Read("SELECT id FROM jobs WHERE id BETWEEN ? AND ? LIMIT 5", {prefix, prefix + "\xff"}));
}

absl::StatusOr<std::vector<std::string>> JobStore::NamesStartingWith(
    const std::string& prefix) const {
  return FirstColumn(Read("SELECT DISTINCT name FROM jobs WHERE name BETWEEN ? AND ? LIMIT 5",
                          {prefix, prefix + "\xff"}));
}

absl::StatusOr<std::vector<v1::Event>> JobStore::EventsAfter(std::string_view id,
                                                             int64_t cursor) const {
  return ParseAll<v1::Event>(
      Read("SELECT event FROM events WHERE job_id = ? AND cursor > ? ORDER BY cursor LIMIT ?",
           {id, cursor, kEventsInPage}));
}

absl::StatusOr<std::vector<v1::Event>> JobStore::EventsBefore(std::string_view id,
                                                              int64_t cursor) const {
  return ParseAll<v1::Event>(
      Read("SELECT event FROM events WHERE job_id = ? AND cursor < ? ORDER BY cursor DESC LIMIT ?",
           {id, cursor, kEventsInPage}));
}

}  // namespace vtrain::server
