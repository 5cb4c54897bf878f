#pragma once

#include <string>
#include <utility>

#include "common/status.h"
#include "server/api/call_limit.h"
#include "server/api/serve.h"
#include "server/auth/authenticator.h"
#include "server/files/run_files.h"
#include "server/jobs/admission.h"
#include "server/jobs/bulletin.h"
#include "server/jobs/job_table.h"
#include "server/launch/machine.h"
#include "server/scheduler/usage_meter.h"
#include "vtrain/v1/job_service.grpc.pb.h"

namespace vtrain::server {

struct JobServiceParts {
  JobTable& jobs;
  Admission& admission;
  Bulletin& bulletin;
  Authenticator& authenticator;
  ServiceMetrics& metrics;
  const UsageMeter& usage;
  Machine machine;
  PathRoots roots;
  std::string version;
};

// job_service.cc has the calls about jobs, and job_service_results.cc those about what they make.
class JobService final : public v1::JobService::Service {
 public:
  using Context = grpc::ServerContext;
  template <typename Response>
  using Writer = grpc::ServerWriter<Response>;

  explicit JobService(JobServiceParts parts) : parts_(std::move(parts)) {}

  grpc::Status SubmitJob(Context* context, const v1::SubmitJobRequest* request,
                         v1::SubmitJobResponse* response) override;
  grpc::Status GetJob(Context* context, const v1::GetJobRequest* request,
                      v1::GetJobResponse* response) override;
  grpc::Status ListJobs(Context* context, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override;
  grpc::Status CancelJob(Context* context, const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* response) override;
  grpc::Status SaveJob(Context* context, const v1::SaveJobRequest* request,
                       v1::SaveJobResponse* response) override;
  grpc::Status PauseJob(Context* context, const v1::PauseJobRequest* request,
                        v1::PauseJobResponse* response) override;
  grpc::Status ResumeJob(Context* context, const v1::ResumeJobRequest* request,
                         v1::ResumeJobResponse* response) override;
  grpc::Status SetJobPriority(Context* context, const v1::SetJobPriorityRequest* request,
                              v1::SetJobPriorityResponse* response) override;
  grpc::Status DeleteJob(Context* context, const v1::DeleteJobRequest* request,
                         v1::DeleteJobResponse* response) override;
  grpc::Status GetCluster(Context* context, const v1::GetClusterRequest* request,
                          v1::GetClusterResponse* response) override;

  grpc::Status WatchJob(Context* context, const v1::WatchJobRequest* request,
                        Writer<v1::WatchJobResponse>* writer) override;
  grpc::Status QueryMetrics(Context* context, const v1::QueryMetricsRequest* request,
                            v1::QueryMetricsResponse* response) override;
  grpc::Status ListCheckpoints(Context* context, const v1::ListCheckpointsRequest* request,
                               v1::ListCheckpointsResponse* response) override;
  grpc::Status StreamLogs(Context* context, const v1::StreamLogsRequest* request,
                          Writer<v1::StreamLogsResponse>* writer) override;
  grpc::Status ListArtifacts(Context* context, const v1::ListArtifactsRequest* request,
                             v1::ListArtifactsResponse* response) override;
  grpc::Status DownloadArtifact(Context* context, const v1::DownloadArtifactRequest* request,
                                Writer<v1::DownloadArtifactResponse>* writer) override;

 private:
  enum class Who { kAnyone, kOwner };
  struct Target {
    Caller caller;
    JobTable::Snapshot record;

    const v1::Job& job() const { return record->job; }
  };

  absl::StatusOr<Target> Find(const Context& context, const std::string& reference, Who who) const;
  // Every call about one job passes here. `work` takes the Target.
  template <typename Work>
  grpc::Status ServeJob(const std::string& method, const Context* context,
                        const std::string& reference, Who who, const Work& work) {
    return Serve(parts_.metrics, method, [&]() -> absl::Status {
      VT_ASSIGN_OR_RETURN(const Target target, Find(*context, reference, who));
      return work(target);
    });
  }
  absl::Status Change(const Target& target, const JobTable::Change& change, v1::Job& result) const;
  absl::StatusOr<RunFiles> FilesOf(const v1::Job& job) const;

  JobServiceParts parts_;
  CallLimit submissions_{100, "submissions to check"};
  CallLimit streams_{1000, "open streams"};
};

}  // namespace vtrain::server
