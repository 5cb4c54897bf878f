#pragma once

#include "server/jobs/bulletin.h"
#include "server/jobs/job_table.h"
#include "server/metrics/service_metrics.h"
#include "vtrain/v1/worker_service.grpc.pb.h"

namespace vtrain::server {

class WorkerService final : public v1::WorkerService::Service {
 public:
  WorkerService(JobTable& jobs, Bulletin& bulletin, ServiceMetrics& metrics)
      : jobs_(jobs), bulletin_(bulletin), metrics_(metrics) {}

  grpc::Status Join(grpc::ServerContext* context, const v1::JoinRequest* request,
                    v1::JoinResponse* response) override;
  grpc::Status Report(grpc::ServerContext* context, const v1::ReportRequest* request,
                      v1::ReportResponse* response) override;
  grpc::Status ReportFailure(grpc::ServerContext* context, const v1::ReportFailureRequest* request,
                             v1::ReportFailureResponse* response) override;

 private:
  absl::StatusOr<JobTable::Snapshot> JobOf(const grpc::ServerContext& context,
                                           const v1::WorkerId& worker) const;
  // Stores the change, unless the attempt has ended meanwhile.
  absl::Status Change(const v1::WorkerId& worker,
                      const std::function<void(JobEdit&)>& change) const;

  JobTable& jobs_;
  Bulletin& bulletin_;
  ServiceMetrics& metrics_;
};

}  // namespace vtrain::server
