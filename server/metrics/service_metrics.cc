#include "server/metrics/service_metrics.h"

#include <algorithm>
#include <set>
#include <utility>

#include <absl/log/log.h>

#include "common/job_state.h"
#include "server/metrics/job_series.h"

namespace vtrain::server {
namespace {

using Buckets = prometheus::Histogram::BucketBoundaries;

Buckets RpcBuckets() { return {0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30}; }
Buckets WaitBuckets() { return {1, 10, 60, 300, 900, 1800, 3600, 7200, 21600, 86400, 259200}; }

// Prometheus gives a scrape ten seconds, and a new coordinator may have millions of events to read.
constexpr absl::Duration kTimeToCatchUp = absl::Seconds(3);

// The length of these says nothing about the server.
bool WaitsForOthers(const std::string& method) {
  return method == "WatchJob" || method == "StreamLogs" || method == "DownloadArtifact" ||
         method == "Join";
}

}  // namespace

ServiceMetrics::ServiceMetrics(JobTable& jobs, const Bulletin& bulletin, int slots,
                               std::function<absl::Time()> clock)
    : jobs_(jobs),
      bulletin_(bulletin),
      slots_(slots),
      clock_(std::move(clock)),
      started_(clock_()),
      rpcs_(prometheus::BuildCounter()
                .Name("vtrain_rpcs_total")
                .Help("Finished calls of the gRPC API")
                .Register(lasting_)),
      rpc_seconds_(prometheus::BuildHistogram()
                       .Name("vtrain_rpc_duration_seconds")
                       .Help("Time to answer a call that is not a stream")
                       .Register(lasting_)),
      queue_waits_(prometheus::BuildHistogram()
                       .Name("vtrain_queue_wait_seconds")
                       .Help("Time in the queue before each attempt")
                       .Register(lasting_)
                       .Add({}, WaitBuckets())) {}

void ServiceMetrics::CountRpc(const std::string& method, const absl::Status& status,
                              std::chrono::duration<double> length) {
  rpcs_.Add({{"method", method}, {"code", absl::StatusCodeToString(status.code())}}).Increment();
  if (WaitsForOthers(method)) return;
  rpc_seconds_.Add({{"method", method}}, RpcBuckets()).Observe(length.count());
}

bool ServiceMetrics::ReadPage(const JobRecord& record) const {
  JobTally& tally = tallies_[record.job.id()];
  if (tally.cursor() >= record.last_cursor) return false;
  const auto events = jobs_.store().EventsAfter(record.job.id(), tally.cursor());
  LOG_IF_EVERY_N_SEC(ERROR, !events.ok(), 60) << "metrics: " << events.status().message();
  if (!events.ok() || events->empty()) return false;
  for (const v1::Event& event : *events) {
    if (event.cursor() > record.last_cursor) break;
    // An earlier coordinator has counted the older ones.
    if (const auto wait = tally.Add(event); wait && wait->end >= started_) {
      queue_waits_.Observe(absl::ToDoubleSeconds(wait->length));
    }
  }
  return tally.cursor() < record.last_cursor;
}

// In turns, so that one long log holds up no other job.
void ServiceMetrics::CatchUp(const std::vector<JobTable::Snapshot>& records) const {
  std::set<std::string> ids;
  for (const JobTable::Snapshot& record : records) ids.insert(record->job.id());
  std::erase_if(tallies_, [&](const auto& entry) { return !ids.contains(entry.first); });
  const absl::Time deadline = clock_() + kTimeToCatchUp;
  std::vector<JobTable::Snapshot> behind = records;
  do {
    std::erase_if(behind, [&](const JobTable::Snapshot& record) { return !ReadPage(*record); });
  } while (!behind.empty() && clock_() < deadline);
}

void ServiceMetrics::WriteCluster(Scrape& scrape,
                                  const std::vector<JobTable::Snapshot>& records) const {
  int busy = 0, wanted = 0;
  for (const JobTable::Snapshot& record : records) {
    const v1::Job& job = record->job;
    busy += job.slots_size();
    if (job.state() == v1::JOB_STATE_QUEUED) wanted += job.spec().resources().workers();
  }
  scrape.Gauge("slots", "GPU or CPU slots", {}, slots_);
  scrape.Gauge("slots_in_use", "Slots that hold a worker", {}, busy);
  scrape.Gauge("slots_wanted", "Workers that queued jobs ask for", {}, wanted);
  if (auto counts = jobs_.store().CountByState(); counts.ok()) {
    for (int number = v1::JOB_STATE_QUEUED; number <= v1::JobState_MAX; ++number) {
      const auto state = static_cast<v1::JobState>(number);
      scrape.Gauge("jobs", "Jobs in each state", {{"state", StateName(state)}},
                   static_cast<double>((*counts)[state]));
    }
  }
}

std::vector<prometheus::MetricFamily> ServiceMetrics::Collect() const {
  const std::scoped_lock lock(mutex_);
  std::vector<JobTable::Snapshot> records = jobs_.Unfinished();
  const absl::Time now = clock_();
  // A job that has ended just now is in both lists.
  std::set<std::string> unfinished;
  for (const JobTable::Snapshot& record : records) unfinished.insert(record->job.id());
  for (JobTable::Snapshot& record : jobs_.RecentlyFinished(now)) {
    if (!unfinished.contains(record->job.id())) records.push_back(std::move(record));
  }
  CatchUp(records);
  Scrape scrape;
  WriteCluster(scrape, records);
  for (const JobTable::Snapshot& record : records) {
    const v1::Job& job = record->job;
    WriteSummary(scrape, job);
    if (HasWorkers(job.state())) WriteRanks(scrape, job, bulletin_.HeartbeatsOf(job));
    // Half a sum would look like a counter's reset, and then like a burst of work.
    const JobTally& tally = tallies_[job.id()];
    if (tally.cursor() >= record->last_cursor) tally.WriteTo(scrape, LabelsOf(job), now);
  }
  std::vector<prometheus::MetricFamily> families = scrape.Take();
  std::ranges::move(lasting_.Collect(), std::back_inserter(families));
  return families;
}

}  // namespace vtrain::server
