// Takes vt-worker's place where a test or benchmark needs more steps, attempts or GPUs than real
// training gives. It trains nothing, and reports through the worker's own link.
//
// STEPS_PER_SECOND sets its pace, and CRASHES the number of attempts that end after one step.
// In the first STUCK attempts it heeds no SIGTERM, like a rank in a collective that never ends.
#include <atomic>
#include <csignal>
#include <iostream>
#include <map>
#include <thread>

#include <absl/strings/str_split.h>

#include "common/local_socket.h"
#include "common/worker_exit.h"
#include "worker/report/coordinator_link.h"
#include "worker/report/rank_status.h"

namespace vtrain {
namespace {

std::atomic<bool> stopped = false;

int Setting(const char* name, int otherwise) {
  return Environment(name).empty() ? otherwise : std::stoi(Environment(name));
}

// With the values of a real step.
v1::Event Step(int number) {
  v1::Event event;
  v1::StepCompleted& step = *event.mutable_step();
  step.set_step(number);
  step.set_loss(1.0 / number);
  step.set_step_seconds(0.01);
  step.set_data_wait_seconds(0.001);
  step.set_clips(4);
  for (const char* name :
       {"nll", "kl", "lr", "grad_norm", "forward_seconds", "backward_seconds",
        "communication_seconds", "update_seconds", "clips_per_second", "peak_memory_bytes"}) {
    (*step.mutable_metrics())[name] = 1.0 / number;
  }
  return event;
}

int Work(report::CoordinatorLink& link, const v1::WorkerId& id) {
  v1::Rendezvous own;
  own.set_port(id.attempt());
  const auto joined = link.Join(id.rank() == 0 ? &own : nullptr, [] { return stopped.load(); });
  if (!joined.ok()) return worker_exit::kStopped;
  if (joined->rendezvous().port() != id.attempt()) return worker_exit::kBadJob;
  const auto interval = std::chrono::nanoseconds(1'000'000'000 / Setting("STEPS_PER_SECOND", 100));
  auto due = std::chrono::steady_clock::now();
  for (int step = id.attempt(); step <= joined->spec().train().steps(); ++step) {
    report::Enter(v1::ACTIVITY_TRAINING);
    if (id.rank() == 0) link.Emit(Step(step));
    // Rank 0's step is what refills the budget.
    if (id.rank() == 0 && id.attempt() <= Setting("CRASHES", 0)) return worker_exit::kFailed;
    if (stopped && id.attempt() > Setting("STUCK", 0)) return worker_exit::kStopped;
    std::this_thread::sleep_until(due += interval);
  }
  return worker_exit::kDone;
}

int Main(int argc, char** argv) {
  if (argv[1] == std::string_view("devices")) std::cout << "1\n";
  if (argv[1] != std::string_view("run")) return worker_exit::kDone;
  std::signal(SIGTERM, [](int) { stopped = true; });
  std::map<std::string, std::string> flags;
  for (int i = 2; i < argc; ++i) flags.insert(absl::StrSplit(argv[i], absl::MaxSplits('=', 1)));
  v1::WorkerId id;
  id.set_job_id(flags["--job"]);
  id.set_attempt(std::stoi(flags["--attempt"]));
  id.set_rank(std::stoi(flags["--rank"]));
  report::CoordinatorLink link(
      {flags["--coordinator"], id, Environment(kWorkerTokenVariable), flags["--journal"],
       flags.contains("--in-pod") ? report::DieAtOnce : +[] { stopped = true; }});
  if (flags.contains("--gpu")) report::WatchGpu(std::stoi(flags["--gpu"]));
  const int code = Work(link, id);
  link.Flush();
  std::_Exit(code);
}

}  // namespace
}  // namespace vtrain

int main(int argc, char** argv) { return vtrain::Main(argc, argv); }
