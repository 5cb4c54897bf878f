#include "worker/report/coordinator_link.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include <absl/log/log.h>
#include <google/protobuf/util/time_util.h>

#include "common/rpc.h"
#include "common/status.h"

namespace vtrain::report {

using std::chrono::milliseconds;
using std::chrono::seconds;

CoordinatorLink::CoordinatorLink(const std::string& address, v1::WorkerId worker)
    : worker_(std::move(worker)),
      stub_(v1::WorkerService::NewStub(OpenChannel(address))),
      sender_([this](const std::stop_token& stop) { SendUntil(stop); }) {}

absl::StatusOr<v1::JoinResponse> CoordinatorLink::Join(const v1::Rendezvous* rendezvous) {
  v1::JoinRequest request;
  *request.mutable_worker() = worker_;
  if (rendezvous != nullptr) *request.mutable_rendezvous() = *rendezvous;
  grpc::ClientContext context;
  SetTimeout(context, std::chrono::minutes(5));
  v1::JoinResponse response;
  VT_RETURN_IF_ERROR(
      About("cannot join the job", FromGrpc(stub_->Join(&context, request, &response))));
  return response;
}

void CoordinatorLink::Emit(v1::Event event) {
  if (!event.has_step()) LOG(INFO) << ToJson(event);
  *event.mutable_time() = google::protobuf::util::TimeUtil::GetCurrentTime();
  const std::scoped_lock lock(mutex_);
  event.set_sequence(++sequence_);
  unsent_.push_back(std::move(event));
  changed_.notify_all();
}

void CoordinatorLink::ReportFailure(std::string_view message) {
  v1::ReportFailureRequest request;
  *request.mutable_worker() = worker_;
  request.set_message(ValidUtf8(message));
  grpc::ClientContext context;
  SetTimeout(context, seconds(5));
  v1::ReportFailureResponse response;
  const grpc::Status status = stub_->ReportFailure(&context, request, &response);
  LOG_IF(WARNING, !status.ok()) << "cannot report the failure: " << status.error_message();
}

void CoordinatorLink::Flush() {
  std::unique_lock lock(mutex_);
  while (const size_t before = unsent_.size()) {
    if (!changed_.wait_for(lock, seconds(5), [&] { return unsent_.size() < before; })) return;
  }
}

void CoordinatorLink::SendUntil(const std::stop_token& stop) {
  constexpr size_t kMaxEventsPerCall = 256;
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !unsent_.empty(); }) && !stop.stop_requested()) {
    const auto count = static_cast<ptrdiff_t>(std::min(unsent_.size(), kMaxEventsPerCall));
    v1::ReportRequest request;
    *request.mutable_worker() = worker_;
    request.mutable_events()->Add(unsent_.begin(), unsent_.begin() + count);
    lock.unlock();
    grpc::ClientContext context;
    SetTimeout(context, seconds(10));
    v1::ReportResponse response;
    const grpc::Status status = stub_->Report(&context, request, &response);
    lock.lock();
    // A coordinator that has moved on to another attempt will never take them.
    if (status.ok() || status.error_code() == grpc::FAILED_PRECONDITION) {
      unsent_.erase(unsent_.begin(), unsent_.begin() + count);
      changed_.notify_all();
    } else {
      LOG_EVERY_N_SEC(WARNING, 60) << "cannot report events: " << status.error_message();
      changed_.wait_for(lock, stop, milliseconds(250), [] { return false; });
    }
  }
}

}  // namespace vtrain::report
