#include "server/api/worker_service.h"

#include "common/status.h"
#include "server/api/serve.h"

namespace vtrain::server {

grpc::Status WorkerService::Join(grpc::ServerContext* context, const v1::JoinRequest* request,
                                 v1::JoinResponse* response) {
  return Serve(metrics_, "Join", [&]() -> absl::Status {
    while (!context->IsCancelled()) {
      VT_ASSIGN_OR_RETURN(const auto joined, jobs_.Join(*request, kCancellationInterval));
      if (!joined) continue;
      *response = *joined;
      return absl::OkStatus();
    }
    return absl::CancelledError();
  });
}

grpc::Status WorkerService::Report(grpc::ServerContext* /*context*/,
                                   const v1::ReportRequest* request,
                                   v1::ReportResponse* /*response*/) {
  return Serve(metrics_, "Report", [&] { return jobs_.Report(*request); });
}

grpc::Status WorkerService::ReportFailure(grpc::ServerContext* /*context*/,
                                          const v1::ReportFailureRequest* request,
                                          v1::ReportFailureResponse* /*response*/) {
  return Serve(metrics_, "ReportFailure", [&] { return jobs_.ReportFailure(*request); });
}

}  // namespace vtrain::server
