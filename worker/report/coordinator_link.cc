#include "worker/report/coordinator_link.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include <absl/log/log.h>
#include <google/protobuf/util/time_util.h>

#include "common/cancellation.h"
#include "common/rpc.h"
#include "common/status.h"
#include "worker/report/rank_status.h"

namespace vtrain::report {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using Stub = v1::WorkerService::Stub;

constexpr auto kHeartbeatInterval = milliseconds(500);
// Lets the events of very short steps share a call.
constexpr auto kCallInterval = milliseconds(50);
constexpr auto kPauseAfterFailure = milliseconds(250);
constexpr size_t kMaxEventsPerCall = 1024;
// Without a journal, the last events end with the process. A coordinator's pod may take this long
// to move to another machine.
constexpr seconds kPatienceWithoutJournal{300};

std::shared_ptr<grpc::Channel> ChannelFor(const LinkOptions& options) {
  if (options.address.starts_with('/')) return OpenChannel(LocalSocketAddress(options.address));
  grpc::ChannelArguments arguments;
  // A coordinator whose machine dies closes no connection, and its successor would hear nothing.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 15'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 10'000);
  // This also limits one try to connect.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5'000);
  return OpenChannel(options.address,
                     options.authority.empty()
                         ? grpc::InsecureChannelCredentials()
                         : grpc::SslCredentials({.pem_root_certs = options.authority}),
                     arguments);
}

bool IsRefusal(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) || absl::IsUnauthenticated(status);
}

}  // namespace

CoordinatorLink::CoordinatorLink(LinkOptions options) : options_(std::move(options)) {
  stub_ = v1::WorkerService::NewStub(ChannelFor(options_));
  if (!options_.journal.empty()) {
    absl::StatusOr<EventJournal> journal = EventJournal::Create(options_.journal);
    LOG_IF(WARNING, !journal.ok()) << journal.status().message();
    if (journal.ok()) journal_ = *std::move(journal);
  }
  sender_ = std::jthread([this](const std::stop_token& stop) { SendUntil(stop); });
  heart_ = std::jthread([this](const std::stop_token& stop) { BeatUntil(stop); });
}

template <typename Request, typename Response>
absl::Status CoordinatorLink::Call(grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                                const Request&, Response*),
                                   Request& request, Response& response, seconds timeout) const {
  *request.mutable_worker() = options_.worker;
  grpc::ClientContext context;
  context.AddMetadata("authorization", "Bearer " + options_.token);
  SetTimeout(context, timeout);
  return FromGrpc(((*stub_).*method)(&context, request, &response));
}

absl::StatusOr<v1::JoinResponse> CoordinatorLink::Join(const v1::Rendezvous* rendezvous,
                                                       const std::function<bool()>& cancelled) {
  v1::JoinRequest request;
  if (rendezvous != nullptr) *request.mutable_rendezvous() = *rendezvous;
  // The coordinator's watchdog limits how long the ranks may take to meet.
  while (!cancelled()) {
    v1::JoinResponse response;
    const absl::Status status = Call(&Stub::Join, request, response, seconds(1));
    if (status.ok()) return response;
    if (IsRefusal(status)) return About("cannot join the job", status);
    if (absl::IsDeadlineExceeded(status)) continue;
    LOG_EVERY_N_SEC(WARNING, 60) << "cannot reach the coordinator: " << status.message();
    std::this_thread::sleep_for(kPauseAfterFailure);
  }
  return absl::CancelledError("stopped before training");
}

void CoordinatorLink::Emit(v1::Event event) {
  if (!event.has_step()) LOG(INFO) << ToJson(event);
  *event.mutable_time() = google::protobuf::util::TimeUtil::GetCurrentTime();
  const std::scoped_lock lock(mutex_);
  event.set_sequence(++sequence_);
  if (journal_) journal_->Append(event);
  unsent_.push_back(std::move(event));
  if (unsent_.size() == 1) changed_.notify_all();
}

void CoordinatorLink::ReportFailure(std::string_view message) {
  v1::ReportFailureRequest request;
  request.set_message(ValidUtf8(message));
  v1::ReportFailureResponse response;
  const absl::Status status = Call(&Stub::ReportFailure, request, response, seconds(5));
  LOG_IF(WARNING, !status.ok()) << "cannot report the failure: " << status.message();
}

absl::StatusOr<v1::ReportResponse> CoordinatorLink::Beat() const {
  v1::ReportRequest request;
  *request.mutable_status() = CurrentStatus();
  *request.mutable_usage() = CurrentUsage();
  v1::ReportResponse response;
  VT_RETURN_IF_ERROR(Call(&Stub::Report, request, response, seconds(1)));
  return response;
}

// It takes no lock and waits for no disk, here or at the coordinator.
void CoordinatorLink::BeatUntil(const std::stop_token& stop) const {
  for (int64_t obeyed = 0; !stop.stop_requested();
       std::this_thread::sleep_for(kHeartbeatInterval)) {
    const absl::StatusOr<v1::ReportResponse> orders = Beat();
    if (IsRefusal(orders.status())) {
      LOG(ERROR) << "stopping: " << orders.status().message();
      return options_.on_disowned();
    }
    if (!orders.ok()) continue;
    if (orders->kill()) std::raise(SIGKILL);
    if (orders->stop()) std::raise(SIGTERM);
    const int64_t save = orders->save_request();
    if (save != 0 && std::exchange(obeyed, save) != save) std::raise(SIGUSR1);
  }
}

void CoordinatorLink::Flush() {
  Beat().IgnoreError();
  std::unique_lock lock(mutex_);
  if (journal_ && journal_->complete()) return;
  const seconds patience = options_.journal.empty() ? kPatienceWithoutJournal : seconds(5);
  while (const size_t before = unsent_.size()) {
    if (!changed_.wait_for(lock, patience, [&] { return unsent_.size() < before; })) return;
  }
}

void CoordinatorLink::SendUntil(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !unsent_.empty(); }) && !stop.stop_requested()) {
    const auto count = static_cast<ptrdiff_t>(std::min(unsent_.size(), kMaxEventsPerCall));
    v1::ReportRequest request;
    request.mutable_events()->Add(unsent_.begin(), unsent_.begin() + count);
    lock.unlock();
    const auto begun = std::chrono::steady_clock::now();
    v1::ReportResponse response;
    const absl::Status status = Call(&Stub::Report, request, response, seconds(10));
    LOG_IF_EVERY_N_SEC(WARNING, !status.ok(), 60) << "cannot report events: " << status.message();
    lock.lock();
    // A coordinator that has moved on to another attempt will never take them.
    if (status.ok() || IsRefusal(status)) {
      unsent_.erase(unsent_.begin(), unsent_.begin() + count);
      if (journal_ && status.ok() && unsent_.empty()) journal_->NoteAllAcknowledged();
      changed_.notify_all();
    }
    changed_.wait_until(lock, stop, begun + (status.ok() ? kCallInterval : kPauseAfterFailure),
                        Never);
  }
}

}  // namespace vtrain::report
