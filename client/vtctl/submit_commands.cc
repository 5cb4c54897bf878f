// The commands that turn a spec into a job.
#include <atomic>
#include <iostream>
#include <memory>
#include <thread>

#include "client/vtctl/commands.h"
#include "client/vtctl/embedded_server.h"
#include "client/vtctl/follow.h"
#include "client/vtctl/terminal.h"
#include "common/rpc.h"
#include "common/spec_writer.h"
#include "common/status.h"
#include "common/stop_signals.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

using client::JobClient;

// The first signal cancels the job, which saves; a second Ctrl-C gives up on that.
void HandleSignals(const std::stop_token& done, const StopSignals& signals, const JobClient& client,
                   const std::string& id, EmbeddedServer* embedded, std::atomic<int>& received) {
  while (!done.stop_requested()) {
    const int signal = signals.Wait(std::chrono::milliseconds(50));
    if (signal == 0 || (received > 0 && signal != SIGINT)) continue;
    // A dropped connection is no reason to end a job on a standing server.
    if (signal == SIGHUP && embedded == nullptr) std::_Exit(kInterrupted);
    // A job that has just ended cannot be cancelled, and Follow is about to say how it ended.
    if (++received == 1) {
      const absl::Status status = client.Cancel(id).status();
      if (status.ok() || absl::IsFailedPrecondition(status)) continue;
      std::cerr << "\nvtctl: cannot cancel the job: " << Printable(status.message());
    }
    if (embedded != nullptr) embedded->Abort();
    std::cerr << "\nvtctl: stopped without waiting for a checkpoint\n";
    std::_Exit(kInterrupted);
  }
}

// Null if a flag names a server. A script's `vtctl run` must not move to a shared server because of
// a setting that was made for other commands.
absl::StatusOr<std::unique_ptr<EmbeddedServer>> StartUnlessNamed(
    const client::ConnectionFlags& flags, const v1::JobSpec& spec) {
  if (!flags.given.server.empty() || !flags.context.empty()) return nullptr;
  if (flags == client::ConnectionFlags()) return EmbeddedServer::Start(spec.resources());
  return Invalid("run takes connection flags only together with --server or --context");
}

void SayWhereItRuns(const v1::Job& job, bool embedded) {
  if (!embedded) {
    std::cerr << "Submitted " << Printable(job.id()) << "\n";
    return;
  }
  const absl::StatusOr<client::ConnectionOptions> usual = client::ResolveConnection();
  if (!usual.ok() || usual->address == kDefaultServerAddress) return;
  std::cerr << "Running on this machine, not on " << Printable(usual->address)
            << ", as neither --server nor --context is given\n";
}

}  // namespace

absl::Status Run(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(const spec::LoadedSpec loaded, LoadAndResolve(arguments));
  const StopSignals signals;
  VT_ASSIGN_OR_RETURN(const auto embedded, StartUnlessNamed(arguments.connection, loaded.spec));
  VT_ASSIGN_OR_RETURN(const client::ConnectionOptions options,
                      embedded ? client::ConnectionOptions{.address = embedded->address()}
                               : client::ResolveConnection(arguments.connection));
  VT_ASSIGN_OR_RETURN(const JobClient client, JobClient::Connect(options));
  std::atomic<int> received = 0;
  const absl::StatusOr<v1::Job> job =
      client.Submit(loaded.spec, [&] { return signals.Wait({}) != 0 && ++received > 0; });
  if (received > 0) {
    if (job.ok()) client.Cancel(job->id()).IgnoreError();
    return absl::CancelledError("stopped before training");
  }
  if (!job.ok()) return loaded.Locate(job.status());
  if (!arguments.json()) SayWhereItRuns(*job, embedded != nullptr);
  const std::jthread handler([&](const std::stop_token& done) {
    HandleSignals(done, signals, client, job->id(), embedded.get(), received);
  });
  const absl::Status status = Follow(arguments, client, *job, /*reconnect=*/!embedded);
  return status.ok() || received == 0 ? status : absl::CancelledError(status.message());
}

absl::Status Submit(const Arguments& arguments, const JobClient& client) {
  VT_ASSIGN_OR_RETURN(const spec::LoadedSpec loaded, LoadAndResolve(arguments));
  const absl::StatusOr<v1::Job> job = client.Submit(loaded.spec, arguments.submit);
  if (!job.ok()) return loaded.Locate(job.status());
  if (!arguments.submit.validate_only) return Print(arguments, *job, Printable(job->id()) + "\n");
  return Print(arguments, *job,
               "# The server would accept this job. Nothing was queued.\n" +
                   PrintableLines(spec::ToYaml(job->spec())));
}

}  // namespace vtrain::vtctl
