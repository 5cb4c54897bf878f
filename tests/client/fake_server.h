#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <grpcpp/grpcpp.h>

#include "tests/client/parse.h"
#include "vtrain/v1/job_service.grpc.pb.h"

namespace vtrain::test {

// A coordinator on loopback that says what a test tells it to, and whose streams can break.
// Set it up before the first call, and look at it after the last.
class FakeServer final : public v1::JobService::Service {
 public:
  using Context = grpc::ServerContext;

  FakeServer() {
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
    server_ = builder.RegisterService(this).BuildAndStart();
  }
  ~FakeServer() override { server_->Shutdown(); }

  std::string address() const { return absl::StrCat("127.0.0.1:", port); }

  int port = 0;
  v1::Job job = Parse<v1::Job>(R"(id: "job-1" state: JOB_STATE_SUCCEEDED
                                  spec {name: "vae" output: "/runs/vae"})");
  std::vector<v1::Job> listed;  // Served two to a page.
  std::vector<v1::Event> events;
  std::vector<std::string> log;  // An offset counts these lines.
  std::map<std::string, std::string> files;
  // For the other calls, in text form.
  std::string checkpoints, metrics, cluster;
  // Each stream breaks after this many responses.
  int responses_per_stream = 1000;
  std::function<void()> on_break = [] {};
  // This many submissions or gets fail first, as if the server were down.
  std::atomic<int> outage = 0;
  grpc::Status refusal;
  // Added to the size that a download announces.
  int size_error = 0;

  std::vector<v1::SubmitJobRequest> submissions;
  v1::ListJobsRequest last_list;
  v1::QueryMetricsRequest last_query;
  std::map<std::string, std::string> headers;

  grpc::Status SubmitJob(Context*, const v1::SubmitJobRequest* request,
                         v1::SubmitJobResponse* response) override {
    submissions.push_back(*request);
    *response->mutable_job() = job;
    return Availability();
  }

  grpc::Status GetJob(Context*, const v1::GetJobRequest*, v1::GetJobResponse* response) override {
    *response->mutable_job() = job;
    return Availability();
  }

  grpc::Status SetJobPriority(Context*, const v1::SetJobPriorityRequest* request,
                              v1::SetJobPriorityResponse* response) override {
    *response->mutable_job() = job;
    response->mutable_job()->set_priority(request->priority());
    return {};
  }

  grpc::Status ListJobs(Context* context, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override {
    NoteHeaders(*context);
    last_list = *request;
    size_t next = request->page_token().size();
    while (next < listed.size() && response->jobs_size() < 2)
      *response->add_jobs() = listed[next++];
    if (next < listed.size()) response->set_next_page_token(std::string(next, '.'));
    return refusal;
  }

  grpc::Status ListArtifacts(Context*, const v1::ListArtifactsRequest* request,
                             v1::ListArtifactsResponse* response) override {
    const auto next = files.upper_bound(request->page_token());
    if (next == files.end()) return {};
    response->add_artifacts()->set_path(next->first);
    response->set_next_page_token(next->first);
    return {};
  }

  grpc::Status ListCheckpoints(Context*, const v1::ListCheckpointsRequest*,
                               v1::ListCheckpointsResponse* response) override {
    return Answer(checkpoints, response);
  }

  grpc::Status QueryMetrics(Context*, const v1::QueryMetricsRequest* request,
                            v1::QueryMetricsResponse* response) override {
    last_query = *request;
    return Answer(metrics, response);
  }

  grpc::Status GetCluster(Context*, const v1::GetClusterRequest*,
                          v1::GetClusterResponse* response) override {
    return Answer(cluster, response);
  }

  grpc::Status WatchJob(Context* context, const v1::WatchJobRequest* request,
                        grpc::ServerWriter<v1::WatchJobResponse>* writer) override {
    NoteHeaders(*context);
    std::vector<v1::WatchJobResponse> responses;
    for (int64_t i = request->after_cursor(); i < std::ssize(events); ++i) {
      *responses.emplace_back().mutable_event() = events[i];
      responses.back().mutable_event()->set_cursor(i + 1);
    }
    return Send(request->id(), responses, *writer);
  }

  grpc::Status StreamLogs(Context*, const v1::StreamLogsRequest* request,
                          grpc::ServerWriter<v1::StreamLogsResponse>* writer) override {
    constexpr int kNewestAttempt = 3;
    if (request->offset() > 0 && request->attempt() != kNewestAttempt) return {};
    const int tail = request->tail_lines();
    std::vector<v1::StreamLogsResponse> responses;
    for (int64_t i = tail > 0 ? std::ssize(log) - tail : request->offset(); i < std::ssize(log);) {
      responses.emplace_back().set_text(log[i]);
      responses.back().set_attempt(kNewestAttempt);
      responses.back().set_next_offset(++i);
    }
    return Send(request->id(), responses, *writer);
  }

  // A byte to a response.
  grpc::Status DownloadArtifact(Context*, const v1::DownloadArtifactRequest* request,
                                grpc::ServerWriter<v1::DownloadArtifactResponse>* writer) override {
    const std::string contents = files.at(request->path());
    std::vector<v1::DownloadArtifactResponse> responses(1);
    responses[0].mutable_artifact()->set_path(request->path());
    responses[0].mutable_artifact()->set_bytes(std::ssize(contents) + size_error);
    for (const char byte : contents.substr(request->offset())) {
      responses.emplace_back().set_data(std::string(1, byte));
    }
    return Send(request->id(), responses, *writer);
  }

 private:
  template <typename Response>
  static grpc::Status Answer(const std::string& text, Response* response) {
    *response = Parse<Response>(text);
    return {};
  }

  template <typename Response>
  grpc::Status Send(const std::string& id, const std::vector<Response>& responses,
                    grpc::ServerWriter<Response>& writer) {
    if (id != job.id()) return {grpc::NOT_FOUND, "a stream must name its job by id"};
    for (int sent = 0; const Response& response : responses) {
      if (sent++ == responses_per_stream) {
        on_break();
        return {grpc::UNAVAILABLE, "broken"};
      }
      writer.Write(response);
    }
    return {};
  }

  grpc::Status Availability() {
    return outage-- > 0 ? grpc::Status(grpc::UNAVAILABLE, "down") : refusal;
  }

  void NoteHeaders(const Context& context) {
    headers.clear();
    for (const auto& [name, value] : context.client_metadata()) {
      headers[{name.data(), name.size()}] = {value.data(), value.size()};
    }
  }

  std::unique_ptr<grpc::Server> server_;
};

}  // namespace vtrain::test
