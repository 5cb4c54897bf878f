#include "server/jobs/job_table.h"

#include <algorithm>
#include <utility>

#include <absl/log/log.h>
#include <absl/random/random.h>
#include <absl/strings/str_format.h>
#include <google/protobuf/util/message_differencer.h>
#include <google/protobuf/util/time_util.h>

#include "common/job_state.h"
#include "common/status.h"
#include "common/text.h"
#include "server/jobs/life_cycle.h"

namespace vtrain::server {
namespace {

using google::protobuf::util::TimeUtil;

std::filesystem::path OutputOf(const v1::JobSpec& spec) {
  std::error_code error;
  const std::filesystem::path resolved = std::filesystem::weakly_canonical(spec.output(), error);
  return error ? std::filesystem::path(spec.output()) : resolved;
}

v1::Event EventOf(const v1::Job& job, const v1::StateChanged& change) {
  v1::Event event;
  *event.mutable_state_changed() = change;
  *event.mutable_time() = TimeUtil::GetCurrentTime();
  event.set_attempt(job.attempt() + (change.state() == v1::JOB_STATE_RUNNING ? 1 : 0));
  return event;
}

std::optional<v1::StateChanged> AfterRestart(const v1::Job& job, const std::string& /*failure*/) {
  if (job.state() == v1::JOB_STATE_CANCELLING) return Entering(v1::JOB_STATE_CANCELLED);
  if (job.state() == v1::JOB_STATE_QUEUED) return std::nullopt;
  return Entering(v1::JOB_STATE_QUEUED, "the coordinator was restarted");
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobTable>> JobTable::Open(
    const std::filesystem::path& state_folder) {
  VT_ASSIGN_OR_RETURN(JobStore store, JobStore::Open(state_folder));
  VT_ASSIGN_OR_RETURN(const std::vector<v1::Job> unfinished, store.Unfinished());
  std::unique_ptr<JobTable> table(new JobTable(std::move(store)));
  for (const v1::Job& job : unfinished) {
    table->live_.push_back({job, OutputOf(job.spec())});
    VT_RETURN_IF_ERROR(table->Change(job.id(), AfterRestart).status());
  }
  return table;
}

absl::StatusOr<std::optional<v1::Job>> JobTable::Lookup(const v1::JobSpec& spec,
                                                        const std::string& request_id) {
  const std::scoped_lock lock(mutex_);
  return LookupLocked(spec, request_id);
}

absl::StatusOr<std::optional<v1::Job>> JobTable::LookupLocked(const v1::JobSpec& spec,
                                                              const std::string& request_id) {
  VT_ASSIGN_OR_RETURN(std::optional<v1::Job> earlier, store_.FindRequest(request_id));
  if (earlier) {
    if (google::protobuf::util::MessageDifferencer::Equals(earlier->spec(), spec)) return earlier;
    return Invalid("request_id: was used for another spec, by job ", earlier->id());
  }
  const auto owner = std::ranges::find(live_, OutputOf(spec), &LiveJob::output);
  if (owner == live_.end()) return std::nullopt;
  return Refused("output: ", spec.output(), " belongs to job ", owner->job.id(), ", which is ",
                 StateName(owner->job.state()));
}

absl::StatusOr<v1::Job> JobTable::Add(const v1::JobSpec& spec, const std::string& request_id) {
  const std::scoped_lock lock(mutex_);
  VT_ASSIGN_OR_RETURN(const std::optional<v1::Job> earlier, LookupLocked(spec, request_id));
  if (earlier) return *earlier;
  LiveJob live{.output = OutputOf(spec)};
  *live.job.mutable_spec() = spec;
  live.job.set_total_steps(spec.train().steps());
  absl::BitGen random;
  while (live.job.id().empty() || store_.Get(live.job.id()).ok()) {
    live.job.set_id(absl::StrFormat("job-%08x", absl::Uniform<uint32_t>(random)));
  }
  VT_RETURN_IF_ERROR(Record(live, {EventOf(live.job, Entering(v1::JOB_STATE_QUEUED))}, request_id));
  return live_.emplace_back(std::move(live)).job;
}

absl::StatusOr<v1::Job> JobTable::Cancel(const std::string& id) {
  VT_ASSIGN_OR_RETURN(
      v1::Job job, Change(id, [](const v1::Job& live, auto&) -> std::optional<v1::StateChanged> {
        if (live.state() == v1::JOB_STATE_CANCELLING) return std::nullopt;
        return Entering(live.state() == v1::JOB_STATE_QUEUED ? v1::JOB_STATE_CANCELLED
                                                             : v1::JOB_STATE_CANCELLING);
      }));
  if (job.state() == v1::JOB_STATE_SUCCEEDED || job.state() == v1::JOB_STATE_FAILED) {
    return Refused("job ", id, " has already ", StateName(job.state()));
  }
  return job;
}

absl::Status JobTable::RequestSave(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  VT_ASSIGN_OR_RETURN(const v1::Job job, store_.Get(id));
  if (job.state() != v1::JOB_STATE_RUNNING) {
    return Refused("job ", id, " is ", StateName(job.state()), ", not running");
  }
  save_requests_.insert(id);
  return absl::OkStatus();
}

std::set<std::string> JobTable::TakeSaveRequests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(save_requests_, {});
}

absl::StatusOr<v1::Job> JobTable::Change(const std::string& id, const Decision& decide) {
  const std::scoped_lock lock(mutex_);
  LiveJob* live = FindLive(id);
  if (live == nullptr) return store_.Get(id);
  const std::optional<v1::StateChanged> change = decide(live->job, live->attempt.failure);
  if (!change) return live->job;
  VT_RETURN_IF_ERROR(Record(*live, {EventOf(live->job, *change)}));
  if (change->state() == v1::JOB_STATE_RUNNING) live->attempt = {};
  v1::Job job = live->job;
  if (IsFinal(job.state())) {
    live_.remove_if([&](const LiveJob& other) { return other.job.id() == job.id(); });
    recently_finished_.push_back(job);
    ForgetOldJobs();
  }
  return job;
}

absl::StatusOr<std::optional<v1::JoinResponse>> JobTable::Join(const v1::JoinRequest& request,
                                                               std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  VT_ASSIGN_OR_RETURN(LiveJob * live, JobOf(request.worker()));
  if (request.worker().rank() == 0 && request.has_rendezvous()) {
    live->attempt.rendezvous = request.rendezvous();
    changed_.notify_all();
  }
  if (!live->attempt.rendezvous) {
    changed_.wait_for(lock, patience);
    return std::nullopt;
  }
  v1::JoinResponse response;
  *response.mutable_spec() = live->job.spec();
  *response.mutable_rendezvous() = *live->attempt.rendezvous;
  return response;
}

absl::Status JobTable::Report(const v1::ReportRequest& request) {
  const std::scoped_lock lock(mutex_);
  VT_ASSIGN_OR_RETURN(LiveJob * live, JobOf(request.worker()));
  int64_t& last_sequence = live->attempt.last_sequence[request.worker().rank()];
  int64_t sequence = last_sequence;
  std::vector<v1::Event> fresh;
  for (const v1::Event& event : request.events()) {
    if (event.has_state_changed()) return Invalid("a worker cannot change a job's state");
    if (event.sequence() <= sequence) continue;
    sequence = event.sequence();
    fresh.push_back(event);
    fresh.back().set_attempt(request.worker().attempt());
    fresh.back().set_rank(request.worker().rank());
  }
  VT_RETURN_IF_ERROR(Record(*live, std::move(fresh)));
  last_sequence = sequence;
  return absl::OkStatus();
}

absl::Status JobTable::ReportFailure(const v1::ReportFailureRequest& request) {
  const std::scoped_lock lock(mutex_);
  VT_ASSIGN_OR_RETURN(LiveJob * live, JobOf(request.worker()));
  if (live->attempt.failure.empty()) live->attempt.failure = request.message();
  return absl::OkStatus();
}

absl::StatusOr<v1::Job> JobTable::Get(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  return store_.Get(id);
}

absl::StatusOr<std::vector<v1::Job>> JobTable::List(const std::string& after_id, int64_t limit) {
  const std::scoped_lock lock(mutex_);
  return store_.List(after_id, limit);
}

absl::StatusOr<JobTable::EventPage> JobTable::Events(const std::string& id, int64_t after_cursor,
                                                     std::chrono::milliseconds patience) {
  constexpr int64_t kPageSize = 512;
  std::unique_lock lock(mutex_);
  EventPage page;
  VT_ASSIGN_OR_RETURN(page.events, store_.Events(id, after_cursor, kPageSize));
  if (!page.events.empty()) return page;
  if (FindLive(id) == nullptr) {
    VT_RETURN_IF_ERROR(store_.Get(id).status());
    page.ended = true;
  } else {
    changed_.wait_for(lock, patience);
  }
  return page;
}

std::vector<v1::Job> JobTable::Unfinished() {
  const std::scoped_lock lock(mutex_);
  std::vector<v1::Job> jobs;
  jobs.reserve(live_.size());
  for (const LiveJob& live : live_) jobs.push_back(live.job);
  return jobs;
}

std::vector<v1::Job> JobTable::RecentlyFinished() {
  const std::scoped_lock lock(mutex_);
  ForgetOldJobs();
  return {recently_finished_.begin(), recently_finished_.end()};
}

absl::StatusOr<std::map<v1::JobState, int64_t>> JobTable::CountByState() {
  const std::scoped_lock lock(mutex_);
  return store_.CountByState();
}

JobTable::LiveJob* JobTable::FindLive(const std::string& id) {
  const auto found =
      std::ranges::find(live_, id, [](const LiveJob& live) { return live.job.id(); });
  return found == live_.end() ? nullptr : &*found;
}

absl::StatusOr<JobTable::LiveJob*> JobTable::JobOf(const v1::WorkerId& worker) {
  LiveJob* live = FindLive(worker.job_id());
  if (live == nullptr || live->job.state() == v1::JOB_STATE_QUEUED ||
      live->job.attempt() != worker.attempt()) {
    return Refused("attempt ", worker.attempt(), " of job ", worker.job_id(), " is not running");
  }
  return live;
}

absl::Status JobTable::Record(LiveJob& live, std::vector<v1::Event> events,
                              const std::string& request_id) {
  v1::Job job = live.job;
  for (v1::Event& event : events) {
    event.set_job_id(job.id());
    VT_RETURN_IF_ERROR(Apply(event, job));
  }
  VT_RETURN_IF_ERROR(store_.Put(job, events, request_id));
  LOG_IF(INFO, job.state() != live.job.state())
      << job.id() << " is " << StateName(job.state()) << (job.message().empty() ? "" : ": ")
      << Printable(job.message());
  live.job = std::move(job);
  changed_.notify_all();
  return absl::OkStatus();
}

void JobTable::ForgetOldJobs() {
  const auto oldest = TimeUtil::GetCurrentTime() - TimeUtil::MinutesToDuration(5);
  std::erase_if(recently_finished_, [&](const v1::Job& job) { return job.end_time() < oldest; });
}

}  // namespace vtrain::server
