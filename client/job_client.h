#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_service.grpc.pb.h"

namespace vtrain::client {

// The coordinator's API, for C++ programs. Thread-safe.
class JobClient {
 public:
  explicit JobClient(std::string address);

  // Waits for the server's check of the job, unless `abandoned` says to give up. A connection that
  // breaks meanwhile never makes two jobs.
  absl::StatusOr<v1::Job> Submit(
      const v1::JobSpec& spec, const std::function<bool()>& abandoned = [] { return false; }) const;
  absl::StatusOr<v1::Job> Get(const std::string& id) const;
  absl::StatusOr<v1::Job> Cancel(const std::string& id) const;
  // Returns once the request is passed on, not once the checkpoint is written.
  absl::Status Save(const std::string& id) const;
  // All jobs, newest first.
  absl::StatusOr<std::vector<v1::Job>> List() const;

  // Calls `on_event` once for each of the job's events, past and to come, and returns the ended
  // job. A server that goes away has `patience` to come back.
  absl::StatusOr<v1::Job> Watch(const std::string& id,
                                const std::function<void(const v1::Event&)>& on_event,
                                std::chrono::seconds patience = std::chrono::minutes(2)) const;

 private:
  // One call, with a deadline.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (v1::JobService::Stub::*method)(grpc::ClientContext*,
                                                                             const Request&,
                                                                             Response*),
                                const Request& request) const;
  absl::Status Explain(const grpc::Status& status) const;

  std::string address_;
  std::unique_ptr<v1::JobService::Stub> stub_;
};

}  // namespace vtrain::client
