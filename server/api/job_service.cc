#include "server/api/job_service.h"

#include <map>

#include "common/job_state.h"
#include "server/jobs/life_cycle.h"
#include "server/store/job_reference.h"

namespace vtrain::server {
namespace {

void AddSlots(const Machine& machine, v1::GetClusterResponse& cluster) {
  for (int number = 0; number < machine.slots; ++number) {
    const Gpu device = machine.gpus.empty() ? Gpu{.model = "cpu"} : machine.gpus[number];
    v1::Slot& slot = *cluster.add_slots();
    slot.set_number(number);
    slot.set_device(device.model);
    slot.set_gpu_uuid(device.uuid);
    slot.set_gpu_memory_bytes(device.memory_bytes);
  }
}

}  // namespace

absl::StatusOr<JobService::Target> JobService::Find(const Context& context,
                                                    const std::string& reference, Who who) const {
  const v1::Role needed = who == Who::kOwner ? v1::ROLE_USER : v1::ROLE_VIEWER;
  VT_ASSIGN_OR_RETURN(const Caller caller, parts_.authenticator.Identify(context, needed));
  VT_ASSIGN_OR_RETURN(const std::string id,
                      ResolveReference(parts_.jobs.store(), reference, caller.user));
  VT_ASSIGN_OR_RETURN(const JobTable::Snapshot record, parts_.jobs.Get(id));
  if (who == Who::kOwner && caller.role != v1::ROLE_ADMIN && record->job.owner() != caller.user) {
    return absl::PermissionDeniedError(absl::StrCat("job ", id, " belongs to ", record->job.owner(),
                                                    ", and you are ", caller.user));
  }
  return Target{caller, record};
}

absl::Status JobService::Change(const Target& target, const JobTable::Change& change,
                                v1::Job& result) const {
  VT_ASSIGN_OR_RETURN(const auto record, parts_.jobs.Update(target.job().id(), change));
  result = record->job;
  return absl::OkStatus();
}

grpc::Status JobService::SubmitJob(Context* context, const v1::SubmitJobRequest* request,
                                   v1::SubmitJobResponse* response) {
  return Serve(parts_.metrics, "SubmitJob", [&]() -> absl::Status {
    VT_ASSIGN_OR_RETURN(const Caller caller,
                        parts_.authenticator.Identify(*context, v1::ROLE_USER));
    return submissions_.Run(caller.user, [&]() -> absl::Status {
      VT_ASSIGN_OR_RETURN(*response->mutable_job(), parts_.admission.Submit(*request, caller, [&] {
        return context->IsCancelled();
      }));
      return absl::OkStatus();
    });
  });
}

grpc::Status JobService::GetJob(Context* context, const v1::GetJobRequest* request,
                                v1::GetJobResponse* response) {
  return ServeJob("GetJob", context, request->id(), Who::kAnyone, [&](const Target& target) {
    v1::Job& job = *response->mutable_job() = target.job();
    parts_.bulletin.AddWaitingReason(job);
    for (const auto& [rank, beat] : parts_.bulletin.HeartbeatsOf(job)) {
      if (HasWorkers(job.state())) *job.add_ranks() = beat.status;
    }
    return absl::OkStatus();
  });
}

grpc::Status JobService::ListJobs(Context* context, const v1::ListJobsRequest* request,
                                  v1::ListJobsResponse* response) {
  return Serve(parts_.metrics, "ListJobs", [&]() -> absl::Status {
    VT_RETURN_IF_ERROR(parts_.authenticator.Identify(*context, v1::ROLE_VIEWER).status());
    VT_ASSIGN_OR_RETURN(*response, parts_.jobs.store().List(*request));
    for (v1::Job& job : *response->mutable_jobs()) parts_.bulletin.AddWaitingReason(job);
    return absl::OkStatus();
  });
}

grpc::Status JobService::CancelJob(Context* context, const v1::CancelJobRequest* request,
                                   v1::CancelJobResponse* response) {
  return ServeJob("CancelJob", context, request->id(), Who::kOwner, [&](const Target& target) {
    return Change(target, Cancel, *response->mutable_job());
  });
}

grpc::Status JobService::PauseJob(Context* context, const v1::PauseJobRequest* request,
                                  v1::PauseJobResponse* response) {
  return ServeJob("PauseJob", context, request->id(), Who::kOwner, [&](const Target& target) {
    return Change(target, Pause, *response->mutable_job());
  });
}

grpc::Status JobService::ResumeJob(Context* context, const v1::ResumeJobRequest* request,
                                   v1::ResumeJobResponse* response) {
  return ServeJob("ResumeJob", context, request->id(), Who::kOwner, [&](const Target& target) {
    return Change(target, Resume, *response->mutable_job());
  });
}

grpc::Status JobService::SetJobPriority(Context* context, const v1::SetJobPriorityRequest* request,
                                        v1::SetJobPriorityResponse* response) {
  return ServeJob("SetJobPriority", context, request->id(), Who::kOwner, [&](const Target& target) {
    VT_RETURN_IF_ERROR(parts_.admission.CheckPriority(request->priority(), target.caller));
    const auto set = [&](JobEdit& edit) { return SetPriority(edit, request->priority()); };
    return Change(target, set, *response->mutable_job());
  });
}

grpc::Status JobService::SaveJob(Context* context, const v1::SaveJobRequest* request,
                                 v1::SaveJobResponse* /*response*/) {
  return ServeJob("SaveJob", context, request->id(), Who::kOwner, [&](const Target& target) {
    const v1::Job& job = target.job();
    if (job.state() != v1::JOB_STATE_RUNNING) {
      return Refused("job ", job.id(), " is ", StateName(job.state()), ", not running");
    }
    parts_.bulletin.RequestSave(job.id());
    return absl::OkStatus();
  });
}

grpc::Status JobService::DeleteJob(Context* context, const v1::DeleteJobRequest* request,
                                   v1::DeleteJobResponse* response) {
  return ServeJob("DeleteJob", context, request->id(), Who::kOwner, [&](const Target& target) {
    VT_ASSIGN_OR_RETURN(*response->mutable_job(), parts_.jobs.Delete(target.job().id()));
    return absl::OkStatus();
  });
}

grpc::Status JobService::GetCluster(Context* context, const v1::GetClusterRequest* /*request*/,
                                    v1::GetClusterResponse* response) {
  return Serve(parts_.metrics, "GetCluster", [&]() -> absl::Status {
    VT_ASSIGN_OR_RETURN(const Caller caller,
                        parts_.authenticator.Identify(*context, v1::ROLE_VIEWER));
    response->set_version(parts_.version);
    response->set_user(caller.user);
    response->set_role(caller.role);
    AddSlots(parts_.machine, *response);
    std::map<std::string, v1::UserShare> shares;
    for (const auto& [user, slots] : parts_.usage.Averages()) shares[user].set_recent_slots(slots);
    for (const JobTable::Snapshot& record : parts_.jobs.Unfinished()) {
      const v1::Job& job = record->job;
      v1::UserShare& share = shares[job.owner()];
      share.set_slots(share.slots() + job.slots_size());
      if (HasWorkers(job.state())) share.set_running_jobs(share.running_jobs() + 1);
      if (job.state() == v1::JOB_STATE_QUEUED) share.set_queued_jobs(share.queued_jobs() + 1);
      for (const int slot : job.slots()) {
        if (slot < response->slots_size()) response->mutable_slots(slot)->set_job_id(job.id());
      }
    }
    for (const auto& [user, share] : shares) (*response->add_users() = share).set_user(user);
    return absl::OkStatus();
  });
}

}  // namespace vtrain::server
