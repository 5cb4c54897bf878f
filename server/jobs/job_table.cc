#include "server/jobs/job_table.h"

#include <algorithm>
#include <utility>

#include <absl/log/log.h>
#include <absl/random/random.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>
#include <google/protobuf/util/message_differencer.h>
#include <google/protobuf/util/time_util.h>

#include "common/job_state.h"
#include "common/spec_rules.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::server {
namespace {

using google::protobuf::util::TimeUtil;

std::filesystem::path OutputOf(const v1::JobSpec& spec) {
  std::error_code error;
  const std::filesystem::path resolved = std::filesystem::weakly_canonical(spec.output(), error);
  return error ? std::filesystem::path(spec.output()) : resolved;
}

// A spec that an earlier version stored lacks the defaults of later keys.
v1::JobSpec UpToDate(const v1::JobSpec& stored) { return spec::Resolve(stored).value_or(stored); }

// Users choose their request ids without regard to each other.
std::string RequestKey(const Submission& submission) {
  return submission.request_id.empty() ? "" : submission.owner + " " + submission.request_id;
}

void LogStates(const JobChange& change) {
  for (const v1::Event& event : change.events) {
    const v1::StateChanged& now = event.state_changed();
    LOG_IF(INFO, event.has_state_changed())
        << event.job_id() << " is " << StateName(now.state()) << (now.message().empty() ? "" : ": ")
        << Printable(now.message());
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobTable>> JobTable::Open(std::unique_ptr<JobStore> store,
                                                         int max_queued) {
  VT_ASSIGN_OR_RETURN(std::vector<JobRecord> unfinished, store->Unfinished());
  std::unique_ptr<JobTable> table(new JobTable(std::move(store), max_queued));
  for (JobRecord& record : unfinished) {
    *record.job.mutable_spec() = UpToDate(record.job.spec());
    const std::filesystem::path output = OutputOf(record.job.spec());
    table->Track(std::move(record), output);
  }
  return table;
}

void JobTable::Track(JobRecord record, std::filesystem::path output) {
  const auto live = oldest_first_.emplace_back(std::make_shared<LiveJob>());
  live->record = std::make_shared<JobRecord>(std::move(record));
  live->output = std::move(output);
  live_[live->record->job.id()] = live;
  ++revision_;
}

absl::StatusOr<std::optional<v1::Job>> JobTable::Lookup(const Submission& submission) {
  const std::filesystem::path output = OutputOf(submission.spec);
  const std::scoped_lock writing(writer_mutex_);
  return Lookup(submission, output);
}

absl::StatusOr<std::optional<v1::Job>> JobTable::Lookup(const Submission& submission,
                                                        const std::filesystem::path& output) {
  VT_ASSIGN_OR_RETURN(std::optional<v1::Job> earlier, store_->FindRequest(RequestKey(submission)));
  if (!earlier) {
    // As version 1 stored it, before there were owners.
    VT_ASSIGN_OR_RETURN(earlier, store_->FindRequest(submission.request_id));
    if (earlier && earlier->owner() != "anonymous") earlier.reset();
  }
  if (earlier) {
    using google::protobuf::util::MessageDifferencer;
    if (MessageDifferencer::Equals(UpToDate(earlier->spec()), submission.spec)) return earlier;
    return Invalid("request_id: was used for another spec, by job ", earlier->id());
  }
  const std::scoped_lock lock(mutex_);
  int queued = 0;
  for (const auto& live : oldest_first_) {
    const v1::Job& job = live->record->job;
    if (job.owner() == submission.owner && !HasWorkers(job.state())) ++queued;
    if (live->output != output) continue;
    return Refused("output: ", submission.spec.output(), " belongs to job ", job.id(),
                   ", which is ", StateName(job.state()));
  }
  if (queued < max_queued_) return std::nullopt;
  return absl::ResourceExhaustedError(
      absl::StrCat(submission.owner, " has ", Counted(queued, "job"),
                   " queued or paused, which is this server's limit (--max-queued-jobs)"));
}

absl::StatusOr<v1::Job> JobTable::Add(const Submission& submission) {
  const std::filesystem::path output = OutputOf(submission.spec);
  const std::scoped_lock writing(writer_mutex_);
  VT_ASSIGN_OR_RETURN(const std::optional<v1::Job> earlier, Lookup(submission, output));
  if (earlier) return *earlier;
  JobEdit edit({});
  v1::Job& job = edit.mutable_job();
  *job.mutable_spec() = submission.spec;
  edit.mutable_supervision().set_awaits_index(!submission.indexed);
  job.set_owner(submission.owner);
  job.set_priority(submission.spec.priority());
  job.set_total_steps(submission.spec.train().steps());
  absl::BitGen random;
  while (job.id().empty() || store_->Get(job.id()).ok()) {
    job.set_id(absl::StrFormat("job-%08x", absl::Uniform<uint32_t>(random)));
  }
  VT_RETURN_IF_ERROR(edit.Enter(v1::JOB_STATE_QUEUED));
  const JobChange change = edit.Take();
  VT_RETURN_IF_ERROR(store_->Add(change, RequestKey(submission)));
  LogStates(change);
  const std::scoped_lock lock(mutex_);
  Track(*change.record, output);
  return change.record->job;
}

// Whoever finds no commit under way makes the next one, for all that have come meanwhile.
absl::StatusOr<JobTable::Snapshot> JobTable::Update(const std::string& id, const Change& change) {
  PendingUpdate own{id, change};
  std::unique_lock lock(mutex_);
  pending_.push_back(&own);
  committed_.wait(lock, [&] { return own.done || !committing_; });
  if (own.done) return own.result;
  committing_ = true;
  const std::vector<PendingUpdate*> batch = std::exchange(pending_, {});
  lock.unlock();
  Commit(batch);
  lock.lock();
  for (PendingUpdate* update : batch) update->done = true;
  committing_ = false;
  lock.unlock();
  committed_.notify_all();
  return own.result;
}

void JobTable::Commit(const std::vector<PendingUpdate*>& batch) {
  const std::scoped_lock writing(writer_mutex_);
  std::map<std::string, Snapshot> edited;
  std::vector<JobChange> changes;
  for (PendingUpdate* update : batch) {
    update->result = edited.contains(update->id) ? edited[update->id] : Get(update->id);
    if (!update->result.ok()) continue;
    JobEdit edit(**update->result);
    if (const absl::Status status = update->change(edit); !status.ok()) {
      update->result = status;
    } else if (edit.changed()) {
      changes.push_back(edit.Take());
      update->result = edited[update->id] = changes.back().record;
    }
  }
  if (changes.empty()) return;
  if (const absl::Status stored = store_->Update(changes); !stored.ok()) {
    for (PendingUpdate* update : batch) update->result = stored;
    return;
  }
  for (const JobChange& change : changes) LogStates(change);
  const std::scoped_lock lock(mutex_);
  for (JobChange& change : changes) Publish(std::move(change));
}

void JobTable::Publish(JobChange change) {
  const auto found = live_.find(change.record->job.id());
  if (found == live_.end()) return;
  const std::shared_ptr<LiveJob> live = found->second;
  const v1::Job &before = live->record->job, &after = change.record->job;
  if (before.state() != after.state() || before.priority() != after.priority() ||
      live->record->supervision.awaits_index() != change.record->supervision.awaits_index())
    ++revision_;
  live->record = change.record;
  live->newest_events = std::make_shared<std::vector<v1::Event>>(std::move(change.events));
  live->changed.notify_all();
  if (!IsFinal(live->record->job.state())) return;
  recently_finished_.push_back(live->record);
  ForgetOldJobs(absl::Now());
  live_.erase(found);
  std::erase(oldest_first_, live);
}

absl::StatusOr<v1::Job> JobTable::Delete(const std::string& id) {
  const std::scoped_lock writing(writer_mutex_);
  VT_ASSIGN_OR_RETURN(const v1::Job job, store_->Get(id));
  if (!IsFinal(job.state())) {
    return Refused("job ", id, " is ", StateName(job.state()), "; cancel it first");
  }
  VT_RETURN_IF_ERROR(store_->Delete(id));
  const std::scoped_lock lock(mutex_);
  std::erase_if(recently_finished_, [&](const Snapshot& old) { return old->job.id() == id; });
  return job;
}

absl::StatusOr<JobTable::Snapshot> JobTable::Get(const std::string& id) const {
  if (Snapshot live = FindUnfinished(id)) return live;
  VT_ASSIGN_OR_RETURN(v1::Job job, store_->Get(id));
  return std::make_shared<JobRecord>(std::move(job));
}

JobTable::Snapshot JobTable::FindUnfinished(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = live_.find(id);
  return found == live_.end() ? nullptr : found->second->record;
}

std::vector<JobTable::Snapshot> JobTable::Unfinished() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Snapshot> records;
  records.reserve(oldest_first_.size());
  for (const auto& live : oldest_first_) records.push_back(live->record);
  return records;
}

std::vector<JobTable::Snapshot> JobTable::RecentlyFinished(absl::Time now) {
  const std::scoped_lock lock(mutex_);
  ForgetOldJobs(now);
  return {recently_finished_.begin(), recently_finished_.end()};
}

int64_t JobTable::revision() const {
  const std::scoped_lock lock(mutex_);
  return revision_;
}

absl::StatusOr<JobTable::EventPage> JobTable::Events(const std::string& id, int64_t after_cursor,
                                                     std::chrono::milliseconds patience) {
  using Events = std::vector<v1::Event>;
  std::unique_lock lock(mutex_);
  const auto found = live_.find(id);
  const std::shared_ptr<LiveJob> live = found == live_.end() ? nullptr : found->second;
  if (live != nullptr) {
    if (!live->changed.wait_for(lock, patience,
                                [&] { return live->record->last_cursor > after_cursor; })) {
      return EventPage{std::make_shared<Events>()};
    }
    const auto& newest = live->newest_events;
    if (newest != nullptr && !newest->empty() && newest->front().cursor() - 1 == after_cursor) {
      return EventPage{newest};
    }
  }
  lock.unlock();
  // The state is read first: a job that is being added is stored before it is live.
  bool finished = false;
  if (live == nullptr) {
    VT_ASSIGN_OR_RETURN(const v1::Job job, store_->Get(id));
    finished = IsFinal(job.state());
  }
  VT_ASSIGN_OR_RETURN(Events events, store_->EventsAfter(id, after_cursor));
  const bool ended = finished && events.empty();
  return EventPage{std::make_shared<Events>(std::move(events)), ended};
}

void JobTable::AwaitChange(const Snapshot& seen, std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  const auto found = live_.find(seen->job.id());
  if (found == live_.end()) return;
  const std::shared_ptr<LiveJob> live = found->second;
  live->changed.wait_for(lock, patience, [&] { return live->record != seen; });
}

void JobTable::ForgetOldJobs(absl::Time now) {
  const auto oldest = TimeUtil::NanosecondsToTimestamp(absl::ToUnixNanos(now - absl::Minutes(5)));
  while (!recently_finished_.empty() && recently_finished_.front()->job.end_time() < oldest) {
    recently_finished_.pop_front();
  }
}

}  // namespace vtrain::server
