#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "server/store/job_store.h"
#include "vtrain/v1/job.pb.h"
#include "vtrain/v1/worker_service.pb.h"

namespace vtrain::server {

// All jobs and their events. Each change is on disk before anyone can see it. Thread-safe.
class JobTable {
 public:
  struct EventPage {
    std::vector<v1::Event> events;
    bool ended = false;  // No event will ever follow these.
  };

  // Jobs that were running when the previous coordinator ended are queued again.
  static absl::StatusOr<std::unique_ptr<JobTable>> Open(const std::filesystem::path& state_folder);

  // The job that this request id already made; else empty, or an error if a live job owns the
  // spec's output.
  absl::StatusOr<std::optional<v1::Job>> Lookup(const v1::JobSpec& spec,
                                                const std::string& request_id);
  // Queues a job, unless Lookup has an answer.
  absl::StatusOr<v1::Job> Add(const v1::JobSpec& spec, const std::string& request_id);
  absl::StatusOr<v1::Job> Cancel(const std::string& id);
  absl::Status RequestSave(const std::string& id);
  // The jobs that were asked to save since the previous call.
  std::set<std::string> TakeSaveRequests();
  // `decide` sees the live job, and names its next state or none. No other change comes between.
  using Decision = std::function<std::optional<v1::StateChanged>(const v1::Job& job,
                                                                 const std::string& failure)>;
  absl::StatusOr<v1::Job> Change(const std::string& id, const Decision& decide);

  // For workers. One that is not of the job's running attempt gets FAILED_PRECONDITION.
  // The response is empty if rank 0 has not joined within `patience`.
  absl::StatusOr<std::optional<v1::JoinResponse>> Join(const v1::JoinRequest& request,
                                                       std::chrono::milliseconds patience);
  absl::Status Report(const v1::ReportRequest& request);
  absl::Status ReportFailure(const v1::ReportFailureRequest& request);

  absl::StatusOr<v1::Job> Get(const std::string& id);
  absl::StatusOr<std::vector<v1::Job>> List(const std::string& after_id, int64_t limit);
  // Waits up to `patience` for there to be any.
  absl::StatusOr<EventPage> Events(const std::string& id, int64_t after_cursor,
                                   std::chrono::milliseconds patience);
  // Oldest first.
  std::vector<v1::Job> Unfinished();
  // Those that ended within the last few minutes, so that a scraper sees their last values.
  std::vector<v1::Job> RecentlyFinished();
  absl::StatusOr<std::map<v1::JobState, int64_t>> CountByState();

 private:
  struct Attempt {
    std::optional<v1::Rendezvous> rendezvous;
    std::map<int, int64_t> last_sequence;  // By rank.
    std::string failure;
  };
  struct LiveJob {
    v1::Job job;
    std::filesystem::path output;  // With links resolved.
    Attempt attempt;
  };

  explicit JobTable(JobStore store) : store_(std::move(store)) {}

  // These need the mutex held.
  absl::StatusOr<std::optional<v1::Job>> LookupLocked(const v1::JobSpec& spec,
                                                      const std::string& request_id);
  LiveJob* FindLive(const std::string& id);
  absl::StatusOr<LiveJob*> JobOf(const v1::WorkerId& worker);
  absl::Status Record(LiveJob& live, std::vector<v1::Event> events,
                      const std::string& request_id = "");
  void ForgetOldJobs();

  std::mutex mutex_;
  std::condition_variable changed_;
  JobStore store_;
  std::list<LiveJob> live_;
  std::set<std::string> save_requests_;
  std::deque<v1::Job> recently_finished_;
};

}  // namespace vtrain::server
