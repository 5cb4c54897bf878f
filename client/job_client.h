#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "client/connection.h"
#include "vtrain/v1/job_service.grpc.pb.h"

namespace vtrain::client {

struct SubmitOptions {
  // A second submission with the same id returns the first one's job. Left empty, it is random.
  std::string request_id;
  // Makes every check, and queues nothing.
  bool validate_only = false;
  // Asked a few times a second, while the server checks the job, whether to give up.
  std::function<bool()> abandoned;
};

// An empty filter passes every job.
struct ListOptions {
  std::vector<v1::JobState> states;
  std::string owner;
  std::string name;  // A pattern, with `*`, `?` and `[...]`.
  int limit = 0;     // 0 for all.
};

// A stream that breaks goes on where it stopped, with no gap and no repeat.
struct StreamOptions {
  // How long a server that goes away has to come back.
  std::chrono::seconds patience = std::chrono::minutes(2);
  // Called with false when the stream breaks, and with true when the server is back.
  std::function<void(bool connected)> on_connection;
  // Ends the stream, as CANCELLED, from any thread.
  std::stop_token stop;
};

// The coordinator's API, for C++ programs; job_service.proto says what each call does. An `id` is
// a job's id, its name, or the start of either. Callbacks run on the calling thread. Thread-safe.
class JobClient {
 public:
  // Without TLS or a token.
  explicit JobClient(std::string address);
  static absl::StatusOr<JobClient> Connect(ConnectionOptions options);

  // Waits for the server's check of the job, unless `abandoned` says to give up. A connection that
  // breaks meanwhile never makes two jobs.
  absl::StatusOr<v1::Job> Submit(
      const v1::JobSpec& spec, const std::function<bool()>& abandoned = [] { return false; }) const;
  absl::StatusOr<v1::Job> Submit(const v1::JobSpec& spec, const SubmitOptions& options) const;
  absl::StatusOr<v1::Job> Get(const std::string& id) const;
  absl::StatusOr<v1::Job> Cancel(const std::string& id) const;
  absl::StatusOr<v1::Job> Pause(const std::string& id) const;
  absl::StatusOr<v1::Job> Resume(const std::string& id) const;
  absl::StatusOr<v1::Job> SetPriority(const std::string& id, int priority) const;
  absl::StatusOr<v1::Job> Delete(const std::string& id) const;
  // Returns once the request is passed on, not once the checkpoint is written.
  absl::Status Save(const std::string& id) const;
  // Jobs, newest first, from as many pages as it takes.
  absl::StatusOr<std::vector<v1::Job>> List() const { return List({}); }
  absl::StatusOr<std::vector<v1::Job>> List(const ListOptions& options) const;

  absl::StatusOr<v1::ListCheckpointsResponse> ListCheckpoints(const std::string& id) const;
  absl::StatusOr<v1::QueryMetricsResponse> QueryMetrics(
      const v1::QueryMetricsRequest& request) const;
  // All files at or under `path` in the run folder.
  absl::StatusOr<std::vector<v1::Artifact>> ListArtifacts(const std::string& id,
                                                          const std::string& path = "") const;
  absl::StatusOr<v1::GetClusterResponse> GetCluster() const;

  // Calls `on_event` once for each of the job's events, past and to come, and returns the ended
  // job. A server that goes away has `patience` to come back.
  absl::StatusOr<v1::Job> Watch(const std::string& id,
                                const std::function<void(const v1::Event&)>& on_event,
                                std::chrono::seconds patience = std::chrono::minutes(2)) const;
  // The same, for the events after a cursor.
  absl::StatusOr<v1::Job> Watch(const std::string& id, int64_t after_cursor,
                                const std::function<void(const v1::Event&)>& on_event,
                                const StreamOptions& options = {}) const;
  absl::Status StreamLogs(v1::StreamLogsRequest request,
                          const std::function<void(const v1::StreamLogsResponse&)>& on_text,
                          const StreamOptions& options = {}) const;
  // Passes one file's bytes to `on_data`, whose error ends the stream. A file that changes while
  // the stream is broken is ABORTED. download.h writes files and folders to disk.
  absl::StatusOr<v1::Artifact> ReadArtifact(
      const std::string& id, const std::string& path,
      const std::function<absl::Status(std::string_view)>& on_data,
      const StreamOptions& options = {}) const;

 private:
  using Stub = v1::JobService::Stub;
  template <typename Request, typename Response>
  using UnaryMethod = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);
  template <typename Request, typename Response>
  using StreamMethod = std::unique_ptr<grpc::ClientReader<Response>> (Stub::*)(grpc::ClientContext*,
                                                                               const Request&);

  static constexpr auto kRetryPause = std::chrono::milliseconds(200);

  explicit JobClient(Connection connection);

  // One call, with a deadline.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(UnaryMethod<Request, Response> method,
                                const Request& request) const;
  // One call that names a job, and returns it.
  template <typename Request, typename Response>
  absl::StatusOr<v1::Job> CallOnJob(UnaryMethod<Request, Response> method, const std::string& id,
                                    Request request = {}) const;
  // Reads a stream to its end. `on_response` moves `request` on to where a new stream must start.
  template <typename Request, typename Response, typename OnResponse>
  absl::Status Stream(StreamMethod<Request, Response> method, Request& request,
                      const StreamOptions& options, const OnResponse& on_response) const;
  // Gets a job that was there before. `broken` says that the server is known to have gone away.
  absl::StatusOr<v1::Job> GetPatiently(const std::string& id, const StreamOptions& options,
                                       bool broken) const;

  Connection connection_;
  std::unique_ptr<Stub> stub_;
};

}  // namespace vtrain::client
