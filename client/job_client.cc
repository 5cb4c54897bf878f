#include "client/job_client.h"

#include <chrono>
#include <future>
#include <thread>
#include <utility>

#include <absl/random/random.h>
#include <absl/strings/str_format.h>

#include "common/rpc.h"
#include "common/status.h"

namespace vtrain::client {
namespace {

using Clock = std::chrono::steady_clock;
using Stub = v1::JobService::Stub;

constexpr auto kCallTimeout = std::chrono::seconds(20);
constexpr auto kRetryPause = std::chrono::milliseconds(200);

std::string NewRequestId() {
  absl::BitGen random;
  return absl::StrFormat("%016x%016x", absl::Uniform<uint64_t>(random),
                         absl::Uniform<uint64_t>(random));
}

}  // namespace

JobClient::JobClient(std::string address)
    : address_(std::move(address)), stub_(v1::JobService::NewStub(OpenChannel(address_))) {}

absl::Status JobClient::Explain(const grpc::Status& status) const {
  if (status.error_code() != grpc::UNAVAILABLE && status.error_code() != grpc::DEADLINE_EXCEEDED) {
    return FromGrpc(status);
  }
  return absl::UnavailableError("no vt-server answers at " + address_);
}

absl::StatusOr<v1::Job> JobClient::Submit(const v1::JobSpec& spec,
                                          const std::function<bool()>& abandoned) const {
  constexpr int kTries = 5;
  v1::SubmitJobRequest request;
  *request.mutable_spec() = spec;
  request.set_request_id(NewRequestId());
  for (int tries = 1;; ++tries) {
    grpc::ClientContext context;
    v1::SubmitJobResponse response;
    auto call = std::async(std::launch::async,
                           [&] { return stub_->SubmitJob(&context, request, &response); });
    while (call.wait_for(kRetryPause) != std::future_status::ready) {
      if (abandoned()) context.TryCancel();
    }
    const absl::Status status = Explain(call.get());
    if (status.ok()) return response.job();
    if (!absl::IsUnavailable(status) || tries == kTries) return status;
    std::this_thread::sleep_for(kRetryPause);
  }
}

template <typename Request, typename Response>
absl::StatusOr<Response> JobClient::Call(grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                                      const Request&, Response*),
                                         const Request& request) const {
  grpc::ClientContext context;
  SetTimeout(context, kCallTimeout);
  Response response;
  VT_RETURN_IF_ERROR(Explain(((*stub_).*method)(&context, request, &response)));
  return response;
}

absl::StatusOr<v1::Job> JobClient::Get(const std::string& id) const {
  v1::GetJobRequest request;
  request.set_id(id);
  VT_ASSIGN_OR_RETURN(const auto response, Call(&Stub::GetJob, request));
  return response.job();
}

absl::StatusOr<v1::Job> JobClient::Cancel(const std::string& id) const {
  v1::CancelJobRequest request;
  request.set_id(id);
  VT_ASSIGN_OR_RETURN(const auto response, Call(&Stub::CancelJob, request));
  return response.job();
}

absl::Status JobClient::Save(const std::string& id) const {
  v1::SaveJobRequest request;
  request.set_id(id);
  return Call(&Stub::SaveJob, request).status();
}

absl::StatusOr<std::vector<v1::Job>> JobClient::List() const {
  std::vector<v1::Job> jobs;
  for (v1::ListJobsRequest request;;) {
    VT_ASSIGN_OR_RETURN(const auto response, Call(&Stub::ListJobs, request));
    jobs.insert(jobs.end(), response.jobs().begin(), response.jobs().end());
    if (response.next_page_token().empty()) return jobs;
    request.set_page_token(response.next_page_token());
  }
}

absl::StatusOr<v1::Job> JobClient::Watch(const std::string& id,
                                         const std::function<void(const v1::Event&)>& on_event,
                                         std::chrono::seconds patience) const {
  // A wrong address or id fails at once; only a server that was there is waited for.
  VT_RETURN_IF_ERROR(Get(id).status());
  v1::WatchJobRequest request;
  request.set_id(id);
  for (;;) {
    grpc::ClientContext context;
    const auto stream = stub_->WatchJob(&context, request);
    for (v1::WatchJobResponse response; stream->Read(&response);) {
      request.set_after_cursor(response.event().cursor());
      on_event(response.event());
    }
    const absl::Status status = Explain(stream->Finish());
    if (status.ok()) return Get(id);
    if (!absl::IsUnavailable(status) && !absl::IsCancelled(status)) return status;
    const Clock::time_point deadline = Clock::now() + patience;
    for (absl::Status back = absl::UnavailableError(""); !back.ok(); back = Get(id).status()) {
      if (!absl::IsUnavailable(back)) return back;
      if (Clock::now() >= deadline) return Explain({grpc::UNAVAILABLE, ""});
      std::this_thread::sleep_for(kRetryPause);
    }
  }
}

}  // namespace vtrain::client
