#pragma once

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include <absl/status/statusor.h>

#include "common/event_journal.h"
#include "common/local_socket.h"
#include "common/text.h"
#include "vtrain/v1/worker_service.grpc.pb.h"
#include "worker/report/event_sink.h"

namespace vtrain::report {

struct LinkOptions {
  std::string address;  // HOST:PORT, or the absolute path of a Unix socket.
  v1::WorkerId worker;
  std::string token;
  std::string journal;  // A file that the coordinator reads once this process has ended, or "".
  // Called once, from another thread, if the coordinator says that this attempt is not running.
  std::function<void()> on_disowned = [] {};
  // The PEM certificates by which it trusts the coordinator, or "" for no TLS.
  std::string authority = Environment(kAuthorityVariable);
};

// For `on_disowned` in a pod, where no launcher may be left to end a rank that is stuck.
inline void DieAtOnce() { std::raise(SIGKILL); }

// A worker's connection to its coordinator, which may be away for any time. One thread sends
// heartbeats, and another sends events until they are acknowledged. If a heartbeat's answer asks
// for a save, a stop or a kill, the process gets the signal that a local launcher would send.
class CoordinatorLink final : public EventSink {
 public:
  explicit CoordinatorLink(LinkOptions options);

  const v1::WorkerId& worker() const { return options_.worker; }

  // Rank 0 passes where it serves the store; the others pass null.
  absl::StatusOr<v1::JoinResponse> Join(const v1::Rendezvous* rendezvous,
                                        const std::function<bool()>& cancelled);
  void Emit(v1::Event event) override;
  void ReportFailure(std::string_view message);
  // Sends a last heartbeat, and waits until the events are safe from this process's end, or
  // delivery has stalled.
  void Flush();

 private:
  template <typename Request, typename Response>
  absl::Status Call(grpc::Status (v1::WorkerService::Stub::*method)(grpc::ClientContext*,
                                                                    const Request&, Response*),
                    Request& request, Response& response, std::chrono::seconds timeout) const;
  absl::StatusOr<v1::ReportResponse> Beat() const;
  void BeatUntil(const std::stop_token& stop) const;
  void SendUntil(const std::stop_token& stop);

  LinkOptions options_;
  std::unique_ptr<v1::WorkerService::Stub> stub_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<v1::Event> unsent_;
  std::optional<EventJournal> journal_;
  int64_t sequence_ = 0;
  std::jthread sender_;
  std::jthread heart_;
};

}  // namespace vtrain::report
