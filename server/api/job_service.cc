#include "server/api/job_service.h"

#include <algorithm>

#include "common/status.h"
#include "server/api/serve.h"

namespace vtrain::server {

grpc::Status JobService::SubmitJob(grpc::ServerContext* context,
                                   const v1::SubmitJobRequest* request,
                                   v1::SubmitJobResponse* response) {
  return Serve(metrics_, "SubmitJob", [&]() -> absl::Status {
    VT_ASSIGN_OR_RETURN(*response->mutable_job(),
                        admission_.Submit(request->spec(), request->request_id(),
                                          [&] { return context->IsCancelled(); }));
    return absl::OkStatus();
  });
}

grpc::Status JobService::GetJob(grpc::ServerContext* /*context*/, const v1::GetJobRequest* request,
                                v1::GetJobResponse* response) {
  return Serve(metrics_, "GetJob", [&]() -> absl::Status {
    VT_ASSIGN_OR_RETURN(*response->mutable_job(), jobs_.Get(request->id()));
    return absl::OkStatus();
  });
}

grpc::Status JobService::ListJobs(grpc::ServerContext* /*context*/,
                                  const v1::ListJobsRequest* request,
                                  v1::ListJobsResponse* response) {
  return Serve(metrics_, "ListJobs", [&]() -> absl::Status {
    if (request->page_size() < 0) return Invalid("page_size: must not be negative");
    const int size = request->page_size() == 0 ? 100 : std::min(request->page_size(), 1000);
    VT_ASSIGN_OR_RETURN(std::vector<v1::Job> jobs, jobs_.List(request->page_token(), size + 1));
    if (std::ssize(jobs) > size) {
      jobs.pop_back();
      response->set_next_page_token(jobs.back().id());
    }
    response->mutable_jobs()->Add(jobs.begin(), jobs.end());
    return absl::OkStatus();
  });
}

grpc::Status JobService::CancelJob(grpc::ServerContext* /*context*/,
                                   const v1::CancelJobRequest* request,
                                   v1::CancelJobResponse* response) {
  return Serve(metrics_, "CancelJob", [&]() -> absl::Status {
    VT_ASSIGN_OR_RETURN(*response->mutable_job(), jobs_.Cancel(request->id()));
    return absl::OkStatus();
  });
}

grpc::Status JobService::SaveJob(grpc::ServerContext* /*context*/,
                                 const v1::SaveJobRequest* request,
                                 v1::SaveJobResponse* /*response*/) {
  return Serve(metrics_, "SaveJob", [&] { return jobs_.RequestSave(request->id()); });
}

// A watcher reads the log at its own pace, so a slow one holds one page and delays nobody.
grpc::Status JobService::WatchJob(grpc::ServerContext* context, const v1::WatchJobRequest* request,
                                  grpc::ServerWriter<v1::WatchJobResponse>* writer) {
  return Serve(metrics_, "WatchJob", [&]() -> absl::Status {
    for (int64_t cursor = request->after_cursor(); !context->IsCancelled();) {
      VT_ASSIGN_OR_RETURN(const JobTable::EventPage page,
                          jobs_.Events(request->id(), cursor, kCancellationInterval));
      if (page.ended) return absl::OkStatus();
      for (const v1::Event& event : page.events) {
        v1::WatchJobResponse response;
        *response.mutable_event() = event;
        if (!writer->Write(response)) return absl::CancelledError();
        cursor = event.cursor();
      }
    }
    return absl::CancelledError();
  });
}

}  // namespace vtrain::server
