#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include <absl/status/statusor.h>

#include "vtrain/v1/worker_service.grpc.pb.h"
#include "worker/report/event_sink.h"

namespace vtrain::report {

// A worker's connection to its coordinator. Events are sent from a thread of its own, and sent
// again until they are acknowledged.
class CoordinatorLink final : public EventSink {
 public:
  CoordinatorLink(const std::string& address, v1::WorkerId worker);

  // Rank 0 passes where it serves the store; the others pass null.
  absl::StatusOr<v1::JoinResponse> Join(const v1::Rendezvous* rendezvous);
  void Emit(v1::Event event) override;
  void ReportFailure(std::string_view message);
  // Waits until all events are delivered, or delivery has stalled for a few seconds.
  void Flush();

 private:
  void SendUntil(const std::stop_token& stop);

  v1::WorkerId worker_;
  std::unique_ptr<v1::WorkerService::Stub> stub_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<v1::Event> unsent_;
  int64_t sequence_ = 0;
  std::jthread sender_;
};

}  // namespace vtrain::report
