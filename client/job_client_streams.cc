// JobClient's streams, which outlast a broken connection.
#include <optional>
#include <thread>

#include "client/job_client.h"
#include "common/status.h"

namespace vtrain::client {
namespace {

absl::Status Stopped() { return absl::CancelledError("stopped"); }

bool SameVersion(const v1::Artifact& a, const v1::Artifact& b) {
  return a.bytes() == b.bytes() && a.time().seconds() == b.time().seconds() &&
         a.time().nanos() == b.time().nanos();
}

}  // namespace

absl::StatusOr<v1::Job> JobClient::GetPatiently(const std::string& id, const StreamOptions& options,
                                                bool broken) const {
  using Clock = std::chrono::steady_clock;
  if (!broken) {
    if (absl::StatusOr<v1::Job> job = Get(id); !absl::IsUnavailable(job.status())) return job;
  }
  const Clock::time_point deadline = Clock::now() + options.patience;
  if (options.on_connection) options.on_connection(false);
  while (!options.stop.stop_requested()) {
    std::this_thread::sleep_for(kRetryPause);
    absl::StatusOr<v1::Job> job = Get(id);
    if (job.ok() && options.on_connection) options.on_connection(true);
    if (!absl::IsUnavailable(job.status()) || Clock::now() >= deadline) return job;
  }
  return Stopped();
}

template <typename Request, typename Response, typename OnResponse>
absl::Status JobClient::Stream(StreamMethod<Request, Response> method, Request& request,
                               const StreamOptions& options, const OnResponse& on_response) const {
  // A wrong address or id fails at once; only a server that was there is waited for. By then, a
  // name could mean another job.
  VT_ASSIGN_OR_RETURN(const v1::Job job, Get(request.id()));
  request.set_id(job.id());
  for (;;) {
    grpc::ClientContext context;
    connection_.AddHeaders(context);
    const auto stream = ((*stub_).*method)(&context, request);
    const std::stop_callback on_stop(options.stop, [&] { context.TryCancel(); });
    absl::Status taken;
    for (Response response; taken.ok() && stream->Read(&response);) taken = on_response(response);
    if (!taken.ok()) context.TryCancel();
    const absl::Status status = connection_.Explain(stream->Finish());
    VT_RETURN_IF_ERROR(taken);
    // A server that shuts down cancels its streams.
    if (!absl::IsUnavailable(status) && !absl::IsCancelled(status)) return status;
    if (options.stop.stop_requested()) return Stopped();
    VT_RETURN_IF_ERROR(GetPatiently(job.id(), options, /*broken=*/true).status());
  }
}

absl::StatusOr<v1::Job> JobClient::Watch(const std::string& id,
                                         const std::function<void(const v1::Event&)>& on_event,
                                         std::chrono::seconds patience) const {
  return Watch(id, 0, on_event, {.patience = patience});
}

absl::StatusOr<v1::Job> JobClient::Watch(const std::string& id, int64_t after_cursor,
                                         const std::function<void(const v1::Event&)>& on_event,
                                         const StreamOptions& options) const {
  v1::WatchJobRequest request;
  request.set_id(id);
  request.set_after_cursor(after_cursor);
  VT_RETURN_IF_ERROR(
      Stream(&Stub::WatchJob, request, options, [&](const v1::WatchJobResponse& response) {
        request.set_after_cursor(response.event().cursor());
        on_event(response.event());
        return absl::OkStatus();
      }));
  return GetPatiently(request.id(), options, /*broken=*/false);
}

absl::Status JobClient::StreamLogs(
    v1::StreamLogsRequest request,
    const std::function<void(const v1::StreamLogsResponse&)>& on_text,
    const StreamOptions& options) const {
  return Stream(&Stub::StreamLogs, request, options, [&](const v1::StreamLogsResponse& piece) {
    request.set_attempt(piece.attempt());
    request.set_offset(piece.next_offset());
    request.clear_tail_lines();
    on_text(piece);
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::Artifact> JobClient::ReadArtifact(
    const std::string& id, const std::string& path,
    const std::function<absl::Status(std::string_view)>& on_data,
    const StreamOptions& options) const {
  v1::DownloadArtifactRequest request;
  request.set_id(id);
  request.set_path(path);
  std::optional<v1::Artifact> file;
  const auto take = [&](const v1::DownloadArtifactResponse& piece) {
    if (!file) file = piece.artifact();
    if (piece.has_artifact() && !SameVersion(*file, piece.artifact())) {
      return absl::AbortedError(path + " changed during its download; download it again");
    }
    request.set_offset(request.offset() + std::ssize(piece.data()));
    if (request.offset() <= file->bytes()) return on_data(piece.data());
    return Damaged(path, ": the server sent more than its ", file->bytes(), " bytes");
  };
  VT_RETURN_IF_ERROR(Stream(&Stub::DownloadArtifact, request, options, take));
  if (file && request.offset() == file->bytes()) return *file;
  return Damaged(path, ": the server stopped after ", request.offset(), " bytes, before its end");
}

}  // namespace vtrain::client
