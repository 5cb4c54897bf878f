#include "client/vtctl/commands.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <iostream>
#include <memory>
#include <thread>

#include "client/job_client.h"
#include "client/vtctl/embedded_server.h"
#include "client/vtctl/job_text.h"
#include "client/vtctl/progress_view.h"
#include "common/job_state.h"
#include "common/rpc.h"
#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "common/status.h"
#include "common/stop_signals.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

using client::JobClient;

constexpr auto kPatienceWithServer = std::chrono::seconds(120);

JobClient ClientFor(const Arguments& arguments) {
  return JobClient(arguments.server.empty() ? kDefaultServerAddress : arguments.server);
}

int TerminalColumns() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || Environment("TERM") == "dumb") return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

void Print(const Arguments& arguments, const v1::Job& job, const std::string& text) {
  std::cout << (arguments.json() ? ToJson(job) + "\n" : text);
}

absl::StatusOr<spec::LoadedSpec> LoadAndResolve(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(spec::LoadedSpec loaded,
                      spec::Load(arguments.spec_file, arguments.overrides));
  const absl::StatusOr<v1::JobSpec> resolved = spec::Resolve(loaded.spec);
  if (!resolved.ok()) return loaded.Locate(resolved.status());
  loaded.spec = *resolved;
  return loaded;
}

absl::Status Verdict(const v1::Job& job) {
  if (job.state() == v1::JOB_STATE_SUCCEEDED) return absl::OkStatus();
  if (job.state() == v1::JOB_STATE_FAILED) return Refused("the job failed: ", job.message());
  std::string text = "the job was cancelled";
  if (!job.message().empty()) absl::StrAppend(&text, " (", job.message(), ")");
  if (job.has_last_checkpoint()) {
    absl::StrAppend(&text, "; run it again to resume from step ", job.last_checkpoint().step());
  }
  return Refused(text);
}

absl::Status Follow(const Arguments& arguments, const JobClient& client, const std::string& id,
                    std::chrono::seconds patience) {
  ProgressView view(std::cerr, TerminalColumns);
  const auto show = [&](const v1::Event& event) {
    if (!arguments.json()) return view.Show(event);
    std::cout << ToJson(event) << "\n" << std::flush;
  };
  const absl::StatusOr<v1::Job> job = client.Watch(id, show, patience);
  view.Finish();
  if (!job.ok()) return job.status();
  if (!arguments.json() && Verdict(*job).ok()) std::cout << JobResults(*job);
  return Verdict(*job);
}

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

}  // namespace

absl::Status Run(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(const spec::LoadedSpec loaded, LoadAndResolve(arguments));
  const StopSignals signals;
  std::unique_ptr<EmbeddedServer> embedded;
  if (arguments.server.empty()) {
    VT_ASSIGN_OR_RETURN(embedded, EmbeddedServer::Start(loaded.spec.resources().workers()));
  }
  const JobClient client(embedded ? embedded->address() : arguments.server);
  std::atomic<int> received = 0;
  const absl::StatusOr<v1::Job> job =
      client.Submit(loaded.spec, [&] { return signals.Wait({}) != 0 && ++received > 0; });
  if (received > 0) {
    if (job.ok()) client.Cancel(job->id()).IgnoreError();
    return absl::CancelledError("stopped before training");
  }
  if (!job.ok()) return loaded.Locate(job.status());
  if (!embedded && !arguments.json()) std::cerr << "Submitted " << Printable(job->id()) << "\n";
  const std::jthread handler([&](const std::stop_token& done) {
    HandleSignals(done, signals, client, job->id(), embedded.get(), received);
  });
  const absl::Status status = Follow(arguments, client, job->id(),
                                     embedded ? std::chrono::seconds(0) : kPatienceWithServer);
  return status.ok() || received == 0 ? status : absl::CancelledError(status.message());
}

absl::Status Submit(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(const spec::LoadedSpec loaded, LoadAndResolve(arguments));
  const absl::StatusOr<v1::Job> job = ClientFor(arguments).Submit(loaded.spec);
  if (!job.ok()) return loaded.Locate(job.status());
  Print(arguments, *job, Printable(job->id()) + "\n");
  return absl::OkStatus();
}

absl::Status Watch(const Arguments& arguments) {
  return Follow(arguments, ClientFor(arguments), arguments.job_id, kPatienceWithServer);
}

absl::Status Wait(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(
      const v1::Job job,
      ClientFor(arguments).Watch(arguments.job_id, [](const v1::Event&) {}, kPatienceWithServer));
  Print(arguments, job, Verdict(job).ok() ? JobResults(job) : "");
  return Verdict(job);
}

absl::Status Get(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(const v1::Job job, ClientFor(arguments).Get(arguments.job_id));
  Print(arguments, job, JobDetails(job));
  return absl::OkStatus();
}

absl::Status List(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, ClientFor(arguments).List());
  v1::ListJobsResponse all;
  all.mutable_jobs()->Add(jobs.begin(), jobs.end());
  std::cout << (arguments.json() ? ToJson(all) + "\n" : JobsTable(jobs));
  return absl::OkStatus();
}

absl::Status Save(const Arguments& arguments) {
  VT_RETURN_IF_ERROR(ClientFor(arguments).Save(arguments.job_id));
  std::cout << (arguments.json() ? "{}" : "It will save after its current step") << "\n";
  return absl::OkStatus();
}

absl::Status Export(const Arguments& arguments) {
  if (!arguments.server.empty()) return Invalid("export works on local files; leave out --server");
  VT_ASSIGN_OR_RETURN(
      const Captured result,
      RunAndCapture({SiblingProgram("vt-worker"), "export", "--weights", arguments.weights, "--",
                     arguments.checkpoint, arguments.model_folder},
                    "", [] { return false; }));
  if (!result.exit.Is(0)) {
    return Refused(result.output.empty() ? "vt-worker " + result.exit.Describe() : result.output);
  }
  v1::ModelExported exported;
  exported.set_path(ValidUtf8(std::filesystem::absolute(arguments.model_folder).string()));
  std::cout << (arguments.json() ? ToJson(exported) : Printable(exported.path())) << "\n";
  return absl::OkStatus();
}

absl::Status Cancel(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(const v1::Job job, ClientFor(arguments).Cancel(arguments.job_id));
  Print(arguments, job, absl::StrCat(Printable(job.id()), " is ", StateName(job.state()), "\n"));
  return absl::OkStatus();
}

}  // namespace vtrain::vtctl
