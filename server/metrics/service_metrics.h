#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/time/clock.h>
#include <prometheus/collectable.h>
#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include "server/jobs/bulletin.h"
#include "server/jobs/job_table.h"
#include "server/metrics/job_tally.h"

namespace vtrain::server {

// What /metrics serves; docs/monitoring.md lists it. Each scrape reads the table and the events
// that are new, so taking an event costs nothing here, and series go with their job. Thread-safe.
class ServiceMetrics final : public prometheus::Collectable {
 public:
  ServiceMetrics(JobTable& jobs, const Bulletin& bulletin, int slots,
                 std::function<absl::Time()> clock = absl::Now);

  void CountRpc(const std::string& method, const absl::Status& status,
                std::chrono::duration<double> length);
  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  // These two need mutex_ held. ReadPage is false if there is no more to read for now.
  void CatchUp(const std::vector<JobTable::Snapshot>& records) const;
  bool ReadPage(const JobRecord& record) const;
  void WriteCluster(Scrape& scrape, const std::vector<JobTable::Snapshot>& records) const;

  JobTable& jobs_;
  const Bulletin& bulletin_;
  int slots_;
  std::function<absl::Time()> clock_;
  absl::Time started_;
  prometheus::Registry lasting_;
  prometheus::Family<prometheus::Counter>& rpcs_;
  prometheus::Family<prometheus::Histogram>& rpc_seconds_;
  prometheus::Histogram& queue_waits_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, JobTally> tallies_;
};

}  // namespace vtrain::server
