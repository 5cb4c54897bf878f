#pragma once

#include <string>
#include <vector>

#include <absl/status/status.h>
#include <prometheus/collectable.h>
#include <prometheus/counter.h>
#include <prometheus/registry.h>

#include "server/jobs/job_table.h"

namespace vtrain::server {

// What /metrics serves; docs/service.md lists it. Job series are read from the table at each
// scrape, so they go when their job does. Thread-safe.
class ServiceMetrics final : public prometheus::Collectable {
 public:
  ServiceMetrics(JobTable& jobs, int slots);

  void CountRpc(const std::string& method, const absl::Status& status);
  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  JobTable& jobs_;
  int slots_;
  prometheus::Registry lasting_;
  prometheus::Family<prometheus::Counter>& rpcs_;
};

}  // namespace vtrain::server
