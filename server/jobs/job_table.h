#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "server/jobs/job_edit.h"
#include "server/store/job_store.h"

namespace vtrain::server {

struct Submission {
  v1::JobSpec spec;  // Resolved.
  std::string owner;
  std::string request_id;
  bool indexed = true;  // Otherwise the Indexer has to finish with it before it can start.
};

// All jobs and their events. Each change is on disk before anyone can see it, and changes that
// arrive together share one sync. Reading never waits for the disk's writes. Thread-safe.
class JobTable {
 public:
  using Snapshot = std::shared_ptr<const JobRecord>;
  using Change = std::function<absl::Status(JobEdit&)>;
  struct EventPage {
    std::shared_ptr<const std::vector<v1::Event>> events;  // Never null.
    bool ended = false;                                    // No event will ever follow these.
  };

  // `max_queued` limits each owner's jobs that are without workers.
  static absl::StatusOr<std::unique_ptr<JobTable>> Open(std::unique_ptr<JobStore> store,
                                                        int max_queued);

  const JobStore& store() const { return *store_; }

  // The job that this request id already made; else empty, or the reason why Add would refuse.
  absl::StatusOr<std::optional<v1::Job>> Lookup(const Submission& submission);
  // Queues a job, unless Lookup has an answer.
  absl::StatusOr<v1::Job> Add(const Submission& submission);
  // Stores what `change` does, unless it fails. No other change to the job comes between. It may
  // run on another thread, and must not call the table.
  absl::StatusOr<Snapshot> Update(const std::string& id, const Change& change);
  // Only a finished job.
  absl::StatusOr<v1::Job> Delete(const std::string& id);

  absl::StatusOr<Snapshot> Get(const std::string& id) const;
  // Null unless the job is unfinished.
  Snapshot FindUnfinished(const std::string& id) const;
  // Oldest first.
  std::vector<Snapshot> Unfinished() const;
  // Those that ended within the last few minutes, so that a scraper sees their last values.
  std::vector<Snapshot> RecentlyFinished(absl::Time now);
  // Rises whenever a job comes, is indexed, or changes its state or priority.
  int64_t revision() const;
  // Waits up to `patience` for there to be any.
  absl::StatusOr<EventPage> Events(const std::string& id, int64_t after_cursor,
                                   std::chrono::milliseconds patience);
  // Returns once the record is no longer `seen`, or after `patience`.
  void AwaitChange(const Snapshot& seen, std::chrono::milliseconds patience);

 private:
  struct LiveJob {
    Snapshot record;
    std::filesystem::path output;  // With links resolved.
    // Those of the last change, which is all that a watcher that keeps up needs.
    std::shared_ptr<const std::vector<v1::Event>> newest_events;
    std::condition_variable changed;
  };
  struct PendingUpdate {
    const std::string& id;
    const Change& change;
    absl::StatusOr<Snapshot> result = nullptr;
    bool done = false;
  };

  JobTable(std::unique_ptr<JobStore> store, int max_queued)
      : store_(std::move(store)), max_queued_(max_queued) {}

  absl::StatusOr<std::optional<v1::Job>> Lookup(const Submission& submission,
                                                const std::filesystem::path& output);
  void Commit(const std::vector<PendingUpdate*>& batch);
  // These need mutex_ held.
  void Track(JobRecord record, std::filesystem::path output);
  void Publish(JobChange change);
  void ForgetOldJobs(absl::Time now);

  std::unique_ptr<JobStore> store_;
  int max_queued_;
  std::mutex writer_mutex_;  // Taken before mutex_.
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<LiveJob>> live_;
  std::vector<std::shared_ptr<LiveJob>> oldest_first_;
  std::deque<Snapshot> recently_finished_;
  int64_t revision_ = 1;
  std::vector<PendingUpdate*> pending_;
  bool committing_ = false;
  std::condition_variable committed_;
};

}  // namespace vtrain::server
