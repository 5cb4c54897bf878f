#pragma once

#include <functional>
#include <string>

#include <absl/status/statusor.h>

#include "server/store/job_store.h"

namespace vtrain::server {

// Answers QueryMetrics from the job's events, in memory that does not grow with their number.
absl::StatusOr<v1::QueryMetricsResponse> QueryMetricHistory(const JobStore& store,
                                                            const std::string& id,
                                                            const v1::QueryMetricsRequest& request,
                                                            const std::function<bool()>& abandoned);

}  // namespace vtrain::server
