// A stream reads at its client's pace, so a slow one holds one page and delays nobody.
#include <algorithm>
#include <thread>

#include <absl/cleanup/cleanup.h>

#include "server/api/job_service.h"
#include "server/files/log_reader.h"
#include "server/store/metric_history.h"

namespace vtrain::server {
namespace {

absl::Status SendEvents(JobTable& jobs, const std::string& id, int64_t cursor,
                        const grpc::ServerContext& context,
                        grpc::ServerWriter<v1::WatchJobResponse>& writer) {
  // Left to a first write that may be buffered, the headers would never go, and it would hang.
  writer.SendInitialMetadata();
  v1::WatchJobResponse response;
  while (!context.IsCancelled()) {
    VT_ASSIGN_OR_RETURN(const auto page, jobs.Events(id, cursor, kCancellationInterval));
    if (page.ended) return absl::OkStatus();
    for (const v1::Event& event : *page.events) {
      // Lent and only read: a copy for each watcher would cost as much as sending it.
      response.unsafe_arena_set_allocated_event(const_cast<v1::Event*>(&event));
      const absl::Cleanup give_back = [&] { response.unsafe_arena_release_event(); };
      grpc::WriteOptions options;
      if (&event != &page.events->back()) options.set_buffer_hint();
      if (!writer.Write(response, options)) return absl::CancelledError();
      cursor = event.cursor();
    }
  }
  return absl::CancelledError();
}

absl::Status SendLog(LogReader& log, const std::function<bool()>& complete,
                     const grpc::ServerContext& context,
                     grpc::ServerWriter<v1::StreamLogsResponse>& writer) {
  while (!context.IsCancelled()) {
    const bool last_look = complete();
    VT_ASSIGN_OR_RETURN(const auto piece, log.Next(last_look));
    if (piece && !writer.Write(*piece)) break;
    if (piece) continue;
    if (last_look) return absl::OkStatus();
    std::this_thread::sleep_for(kCancellationInterval);
  }
  return absl::CancelledError();
}

absl::Status SendFile(const RunFiles::File& file, int64_t offset,
                      grpc::ServerWriter<v1::DownloadArtifactResponse>& writer) {
  constexpr int64_t kPieceBytes = 256 << 10;
  const int64_t size = file.artifact.bytes();
  if (offset < 0 || offset > size) {
    return absl::OutOfRangeError(absl::StrCat("offset: the file has ", size, " bytes"));
  }
  v1::DownloadArtifactResponse response;
  *response.mutable_artifact() = file.artifact;
  do {
    VT_ASSIGN_OR_RETURN(*response.mutable_data(),
                        file.descriptor.ReadAt(offset, std::min(kPieceBytes, size - offset)));
    if (response.data().empty() && offset < size) {
      return absl::AbortedError(file.artifact.path() + " became shorter while it was being sent");
    }
    if (!writer.Write(response)) return absl::CancelledError();
    offset += std::ssize(response.data());
    response.clear_artifact();
  } while (offset < size);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RunFiles> JobService::FilesOf(const v1::Job& job) const {
  return RunFiles::Open(job.spec().output(), parts_.roots.For(job.owner()));
}

grpc::Status JobService::WatchJob(Context* context, const v1::WatchJobRequest* request,
                                  Writer<v1::WatchJobResponse>* writer) {
  return ServeJob("WatchJob", context, request->id(), Who::kAnyone, [&](const Target& target) {
    return streams_.Run(target.caller.user, [&] {
      return SendEvents(parts_.jobs, target.job().id(), request->after_cursor(), *context, *writer);
    });
  });
}

grpc::Status JobService::QueryMetrics(Context* context, const v1::QueryMetricsRequest* request,
                                      v1::QueryMetricsResponse* response) {
  return ServeJob("QueryMetrics", context, request->id(), Who::kAnyone, [&](const Target& target) {
    VT_ASSIGN_OR_RETURN(*response,
                        QueryMetricHistory(parts_.jobs.store(), target.job().id(), *request,
                                           [&] { return context->IsCancelled(); }));
    return absl::OkStatus();
  });
}

grpc::Status JobService::ListCheckpoints(Context* context,
                                         const v1::ListCheckpointsRequest* request,
                                         v1::ListCheckpointsResponse* response) {
  return ServeJob("ListCheckpoints", context, request->id(), Who::kAnyone,
                  [&](const Target& target) {
                    VT_ASSIGN_OR_RETURN(const RunFiles files, FilesOf(target.job()));
                    VT_ASSIGN_OR_RETURN(*response, files.Checkpoints());
                    return absl::OkStatus();
                  });
}

grpc::Status JobService::StreamLogs(Context* context, const v1::StreamLogsRequest* request,
                                    Writer<v1::StreamLogsResponse>* writer) {
  return ServeJob("StreamLogs", context, request->id(), Who::kOwner, [&](const Target& target) {
    const v1::Job& job = target.job();
    if (request->attempt() < 0 || request->offset() < 0 || request->tail_lines() < 0) {
      return Invalid("attempt, offset and tail_lines must not be negative");
    }
    if (request->offset() > 0 && request->tail_lines() > 0) {
      return Invalid("tail_lines: give this or offset, not both");
    }
    if (request->rank() < 0 || request->rank() >= job.spec().resources().workers()) {
      return Invalid("rank: must be from 0 to ", job.spec().resources().workers() - 1);
    }
    VT_ASSIGN_OR_RETURN(RunFiles files, FilesOf(job));
    LogReader log(std::move(files), *request);
    const auto complete = [&] {
      return !request->follow() || parts_.jobs.FindUnfinished(job.id()) == nullptr;
    };
    VT_RETURN_IF_ERROR(streams_.Run(target.caller.user,
                                    [&] { return SendLog(log, complete, *context, *writer); }));
    if (log.found_a_log()) return absl::OkStatus();
    return absl::NotFoundError(
        absl::StrCat("worker ", request->rank(), " of job ", job.id(), " has written no log"));
  });
}

grpc::Status JobService::ListArtifacts(Context* context, const v1::ListArtifactsRequest* request,
                                       v1::ListArtifactsResponse* response) {
  return ServeJob("ListArtifacts", context, request->id(), Who::kOwner, [&](const Target& target) {
    VT_ASSIGN_OR_RETURN(const RunFiles files, FilesOf(target.job()));
    VT_ASSIGN_OR_RETURN(*response, files.List(*request));
    return absl::OkStatus();
  });
}

grpc::Status JobService::DownloadArtifact(Context* context,
                                          const v1::DownloadArtifactRequest* request,
                                          Writer<v1::DownloadArtifactResponse>* writer) {
  return ServeJob("DownloadArtifact", context, request->id(), Who::kOwner,
                  [&](const Target& target) {
                    VT_ASSIGN_OR_RETURN(const RunFiles files, FilesOf(target.job()));
                    VT_ASSIGN_OR_RETURN(const auto file, files.OpenFile(request->path()));
                    return streams_.Run(target.caller.user,
                                        [&] { return SendFile(file, request->offset(), *writer); });
                  });
}

}  // namespace vtrain::server
