#include "client/job_client.h"

#include <future>
#include <thread>
#include <utility>

#include <absl/random/random.h>
#include <absl/strings/str_format.h>

#include "common/rpc.h"
#include "common/status.h"

namespace vtrain::client {
namespace {

constexpr int kLargestPage = 1000;

std::string NewRequestId() {
  absl::BitGen random;
  return absl::StrFormat("%016x%016x", absl::Uniform<uint64_t>(random),
                         absl::Uniform<uint64_t>(random));
}

}  // namespace

// Only a token or a CA file can make Open fail.
JobClient::JobClient(std::string address)
    : JobClient(Connection::Open({.address = std::move(address)}).value()) {}

JobClient::JobClient(Connection connection)
    : connection_(std::move(connection)), stub_(v1::JobService::NewStub(connection_.channel())) {}

absl::StatusOr<JobClient> JobClient::Connect(ConnectionOptions options) {
  VT_ASSIGN_OR_RETURN(Connection connection, Connection::Open(std::move(options)));
  return JobClient(std::move(connection));
}

absl::StatusOr<v1::Job> JobClient::Submit(const v1::JobSpec& spec,
                                          const std::function<bool()>& abandoned) const {
  return Submit(spec, SubmitOptions{.abandoned = abandoned});
}

absl::StatusOr<v1::Job> JobClient::Submit(const v1::JobSpec& spec,
                                          const SubmitOptions& options) const {
  constexpr int kTries = 5;
  v1::SubmitJobRequest request;
  *request.mutable_spec() = spec;
  request.set_request_id(options.request_id.empty() ? NewRequestId() : options.request_id);
  request.set_validate_only(options.validate_only);
  for (int tries = 1;; ++tries) {
    grpc::ClientContext context;
    connection_.AddHeaders(context);
    v1::SubmitJobResponse response;
    auto call = std::async(std::launch::async,
                           [&] { return stub_->SubmitJob(&context, request, &response); });
    while (call.wait_for(kRetryPause) != std::future_status::ready) {
      if (options.abandoned && options.abandoned()) context.TryCancel();
    }
    const absl::Status status = connection_.Explain(call.get());
    if (status.ok()) return response.job();
    if (!absl::IsUnavailable(status) || tries == kTries) return status;
    std::this_thread::sleep_for(kRetryPause);
  }
}

template <typename Request, typename Response>
absl::StatusOr<Response> JobClient::Call(UnaryMethod<Request, Response> method,
                                         const Request& request) const {
  grpc::ClientContext context;
  connection_.AddHeaders(context);
  SetTimeout(context, connection_.options().call_timeout);
  Response response;
  VT_RETURN_IF_ERROR(connection_.Explain(((*stub_).*method)(&context, request, &response)));
  return response;
}

template <typename Request, typename Response>
absl::StatusOr<v1::Job> JobClient::CallOnJob(UnaryMethod<Request, Response> method,
                                             const std::string& id, Request request) const {
  request.set_id(id);
  VT_ASSIGN_OR_RETURN(const Response response, Call(method, request));
  return response.job();
}

absl::StatusOr<v1::Job> JobClient::Get(const std::string& id) const {
  return CallOnJob(&Stub::GetJob, id);
}

absl::StatusOr<v1::Job> JobClient::Cancel(const std::string& id) const {
  return CallOnJob(&Stub::CancelJob, id);
}

absl::StatusOr<v1::Job> JobClient::Pause(const std::string& id) const {
  return CallOnJob(&Stub::PauseJob, id);
}

absl::StatusOr<v1::Job> JobClient::Resume(const std::string& id) const {
  return CallOnJob(&Stub::ResumeJob, id);
}

absl::StatusOr<v1::Job> JobClient::SetPriority(const std::string& id, int priority) const {
  v1::SetJobPriorityRequest request;
  request.set_priority(priority);
  return CallOnJob(&Stub::SetJobPriority, id, request);
}

absl::StatusOr<v1::Job> JobClient::Delete(const std::string& id) const {
  return CallOnJob(&Stub::DeleteJob, id);
}

absl::Status JobClient::Save(const std::string& id) const {
  v1::SaveJobRequest request;
  request.set_id(id);
  return Call(&Stub::SaveJob, request).status();
}

absl::StatusOr<std::vector<v1::Job>> JobClient::List(const ListOptions& options) const {
  if (options.limit < 0) return Invalid("limit: must not be negative");
  v1::ListJobsRequest request;
  for (const v1::JobState state : options.states) request.add_states(state);
  request.set_owner(options.owner);
  request.set_name(options.name);
  request.set_page_size(options.limit > 0 ? options.limit : kLargestPage);
  std::vector<v1::Job> jobs;
  do {
    VT_ASSIGN_OR_RETURN(auto page, Call(&Stub::ListJobs, request));
    for (v1::Job& job : *page.mutable_jobs()) {
      jobs.push_back(std::move(job));
      if (std::ssize(jobs) == options.limit) return jobs;
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return jobs;
}

absl::StatusOr<v1::ListCheckpointsResponse> JobClient::ListCheckpoints(
    const std::string& id) const {
  v1::ListCheckpointsRequest request;
  request.set_id(id);
  return Call(&Stub::ListCheckpoints, request);
}

absl::StatusOr<v1::QueryMetricsResponse> JobClient::QueryMetrics(
    const v1::QueryMetricsRequest& request) const {
  return Call(&Stub::QueryMetrics, request);
}

absl::StatusOr<std::vector<v1::Artifact>> JobClient::ListArtifacts(const std::string& id,
                                                                   const std::string& path) const {
  // A name may come to mean another job between two pages.
  VT_ASSIGN_OR_RETURN(const v1::Job job, Get(id));
  v1::ListArtifactsRequest request;
  request.set_id(job.id());
  request.set_path(path);
  std::vector<v1::Artifact> artifacts;
  do {
    VT_ASSIGN_OR_RETURN(const auto page, Call(&Stub::ListArtifacts, request));
    artifacts.insert(artifacts.end(), page.artifacts().begin(), page.artifacts().end());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return artifacts;
}

absl::StatusOr<v1::GetClusterResponse> JobClient::GetCluster() const {
  return Call(&Stub::GetCluster, v1::GetClusterRequest());
}

}  // namespace vtrain::client
