#include "server/api/worker_service.h"

#include <algorithm>

#include "common/status.h"
#include "server/api/serve.h"
#include "server/auth/authenticator.h"
#include "server/auth/token.h"
#include "server/jobs/life_cycle.h"

namespace vtrain::server {

absl::StatusOr<JobTable::Snapshot> WorkerService::JobOf(const grpc::ServerContext& context,
                                                        const v1::WorkerId& worker) const {
  const JobTable::Snapshot record = jobs_.FindUnfinished(worker.job_id());
  if (record == nullptr) return Refused("job ", worker.job_id(), " is not running");
  VT_RETURN_IF_ERROR(CheckAttempt(record->job, worker.attempt()));
  if (HashOf(BearerToken(context)) != record->supervision.attempt().token_hash()) {
    return absl::UnauthenticatedError("this call needs the attempt's own token");
  }
  if (worker.rank() < 0 || worker.rank() >= record->job.slots_size()) {
    return Invalid("the attempt has no rank ", worker.rank());
  }
  return record;
}

absl::Status WorkerService::Change(const v1::WorkerId& worker,
                                   const std::function<void(JobEdit&)>& change) const {
  const auto checked = [&](JobEdit& edit) {
    VT_RETURN_IF_ERROR(CheckAttempt(edit.job(), worker.attempt()));
    change(edit);
    return absl::OkStatus();
  };
  return jobs_.Update(worker.job_id(), checked).status();
}

grpc::Status WorkerService::Join(grpc::ServerContext* context, const v1::JoinRequest* request,
                                 v1::JoinResponse* response) {
  return Serve(metrics_, "Join", [&]() -> absl::Status {
    while (!context->IsCancelled()) {
      VT_ASSIGN_OR_RETURN(const JobTable::Snapshot record, JobOf(*context, request->worker()));
      if (const auto& attempt = record->supervision.attempt(); attempt.has_rendezvous()) {
        *response->mutable_spec() = record->job.spec();
        *response->mutable_rendezvous() = attempt.rendezvous();
        return absl::OkStatus();
      }
      if (request->worker().rank() != 0 || !request->has_rendezvous()) {
        jobs_.AwaitChange(record, kCancellationInterval);
        continue;
      }
      VT_RETURN_IF_ERROR(Change(request->worker(), [&](JobEdit& edit) {
        *edit.mutable_supervision().mutable_attempt()->mutable_rendezvous() = request->rendezvous();
      }));
    }
    return absl::CancelledError();
  });
}

grpc::Status WorkerService::Report(grpc::ServerContext* context, const v1::ReportRequest* request,
                                   v1::ReportResponse* response) {
  return Serve(metrics_, "Report", [&]() -> absl::Status {
    const v1::WorkerId& worker = request->worker();
    VT_RETURN_IF_ERROR(JobOf(*context, worker).status());
    if (std::ranges::any_of(request->events(), &v1::Event::has_state_changed)) {
      return Invalid("a worker cannot change a job's state");
    }
    if (request->has_status()) bulletin_.NoteHeartbeat(worker, request->status(), request->usage());
    *response = bulletin_.OrdersFor(worker);
    if (request->events().empty()) return absl::OkStatus();
    return Change(worker,
                  [&](JobEdit& edit) { AppendNew(edit, worker.rank(), request->events()); });
  });
}

grpc::Status WorkerService::ReportFailure(grpc::ServerContext* context,
                                          const v1::ReportFailureRequest* request,
                                          v1::ReportFailureResponse* /*response*/) {
  return Serve(metrics_, "ReportFailure", [&] {
    VT_RETURN_IF_ERROR(JobOf(*context, request->worker()).status());
    return Change(request->worker(), [&](JobEdit& edit) {
      if (!edit.supervision().attempt().failure().empty()) return;
      edit.mutable_supervision().mutable_attempt()->set_failure(request->message());
    });
  });
}

}  // namespace vtrain::server
