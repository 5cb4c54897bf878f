#pragma once

#include <chrono>
#include <string>

#include <grpcpp/grpcpp.h>

#include "common/rpc.h"
#include "server/metrics/service_metrics.h"

namespace vtrain::server {

// Runs one call's `work`, which returns an absl::Status, and counts it.
template <typename Work>
grpc::Status Serve(ServiceMetrics& metrics, const std::string& method, const Work& work) {
  const auto begun = std::chrono::steady_clock::now();
  const absl::Status status = work();
  metrics.CountRpc(method, status, std::chrono::steady_clock::now() - begun);
  return ToGrpc(status);
}

// How often a call that waits looks whether its client is still there.
inline constexpr auto kCancellationInterval = std::chrono::milliseconds(200);

}  // namespace vtrain::server
