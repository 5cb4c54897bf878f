#pragma once

#include "server/jobs/admission.h"
#include "server/jobs/job_table.h"
#include "server/metrics/service_metrics.h"
#include "vtrain/v1/job_service.grpc.pb.h"

namespace vtrain::server {

class JobService final : public v1::JobService::Service {
 public:
  JobService(JobTable& jobs, const Admission& admission, ServiceMetrics& metrics)
      : jobs_(jobs), admission_(admission), metrics_(metrics) {}

  grpc::Status SubmitJob(grpc::ServerContext* context, const v1::SubmitJobRequest* request,
                         v1::SubmitJobResponse* response) override;
  grpc::Status GetJob(grpc::ServerContext* context, const v1::GetJobRequest* request,
                      v1::GetJobResponse* response) override;
  grpc::Status ListJobs(grpc::ServerContext* context, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override;
  grpc::Status CancelJob(grpc::ServerContext* context, const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* response) override;
  grpc::Status SaveJob(grpc::ServerContext* context, const v1::SaveJobRequest* request,
                       v1::SaveJobResponse* response) override;
  grpc::Status WatchJob(grpc::ServerContext* context, const v1::WatchJobRequest* request,
                        grpc::ServerWriter<v1::WatchJobResponse>* writer) override;

 private:
  JobTable& jobs_;
  const Admission& admission_;
  ServiceMetrics& metrics_;
};

}  // namespace vtrain::server
