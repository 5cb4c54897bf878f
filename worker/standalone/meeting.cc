#include "worker/standalone/meeting.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <future>
#include <numeric>
#include <thread>
#include <vector>

#include <absl/random/random.h>
#include <absl/strings/str_join.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "common/status.h"
#include "worker/failure.h"
#include "worker/process_setup.h"
#include "worker/rendezvous_store.h"
#include "worker/report/gpu_meter.h"

namespace vtrain::standalone {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::seconds;

constexpr auto kPause = std::chrono::milliseconds(20);

std::string NewName() {
  absl::BitGen random;
  return absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random)));
}

absl::Status Late(std::string_view what, seconds patience) {
  return absl::DeadlineExceededError(
      absl::StrCat(what, " within ", patience.count(), " s (recovery.start_seconds)"));
}

// torchrun's store outlives its workers, and its machines do not agree on the count of restarts.
// So each rank asks under a new name of its own, and rank 0 answers with a new name for this start.
absl::StatusOr<std::string> CallRoll(c10d::Store& store, int workers, seconds patience) {
  const auto deadline = Clock::now() + patience;
  const std::string start = NewName();
  std::vector<int> absent(workers - 1);
  std::iota(absent.begin(), absent.end(), 1);
  while (true) {
    std::erase_if(absent, [&](int rank) {
      const std::string question = absl::StrCat("asks/", rank);
      if (!store.check({question})) return false;
      store.set("answer/" + store.get_to_str(question), start);
      return store.check({absl::StrCat(start, "/present/", rank)});
    });
    if (absent.empty()) return start;
    if (Clock::now() > deadline) {
      return Late(absl::StrCat(absent.size() == 1 ? "worker " : "workers ",
                               absl::StrJoin(absent, ", "), " did not reach worker 0"),
                  patience);
    }
    std::this_thread::sleep_for(kPause);
  }
}

absl::StatusOr<std::string> AnswerRoll(c10d::Store& store, int rank, seconds patience) {
  const auto deadline = Clock::now() + patience;
  const std::string name = NewName();
  store.set(absl::StrCat("asks/", rank), name);
  for (; !store.check({"answer/" + name}); std::this_thread::sleep_for(kPause)) {
    if (Clock::now() > deadline) return Late("worker 0 did not answer", patience);
  }
  const std::string start = store.get_to_str("answer/" + name);
  store.set(absl::StrCat(start, "/present/", rank), name);
  return start;
}

absl::StatusOr<std::string> OwnAddress(const Launch& launch) {
  if (launch.on_one_machine()) return worker::kLoopback;
  VT_ASSIGN_OR_RETURN(const std::string first, worker::AddressOf(launch.store_host));
  // Debian lists a machine's own name under 127.0.1.1, where no other machine would find it.
  if (worker::IsLoopback(first) && !worker::IsLoopback(launch.store_host)) {
    return Invalid(launch.store_host, " is ", first, " on this machine, which the others cannot ",
                   "reach; set MASTER_ADDR to the first one's address (torchrun: --master-addr, ",
                   "or --local-addr with --rdzv-backend=c10d)");
  }
  return launch.rank == 0 && !launch.launcher_serves_store ? first : worker::AddressToward(first);
}

absl::StatusOr<Meeting> MeetOrBlock(const Launch& launch, seconds patience) {
  Meeting meeting;
  VT_ASSIGN_OR_RETURN(meeting.host, OwnAddress(launch));
  c10::intrusive_ptr<c10d::Store> store;
  if (launch.rank == 0 && !launch.launcher_serves_store) {
    VT_ASSIGN_OR_RETURN(store, worker::ServeStore(meeting.host, launch.store_port));
  } else {
    store = worker::ReachStore(launch.store_host, launch.store_port);
  }
  store = c10::make_intrusive<c10d::PrefixStore>("vtrain/" + launch.run_id, store);
  VT_ASSIGN_OR_RETURN(const std::string start, launch.rank == 0
                                                   ? CallRoll(*store, launch.workers, patience)
                                                   : AnswerRoll(*store, launch.rank, patience));
  meeting.store = c10::make_intrusive<c10d::PrefixStore>(start, store);
  return meeting;
}

}  // namespace

absl::StatusOr<Meeting> Meet(const Launch& launch, seconds patience) {
  // Nothing interrupts c10d while it tries to connect.
  std::packaged_task<absl::StatusOr<Meeting>()> task([=]() -> absl::StatusOr<Meeting> {
    absl::StatusOr<Meeting> meeting;
    VT_RETURN_IF_ERROR(About("the workers could not meet", worker::Guarded([&] {
                               meeting = MeetOrBlock(launch, patience);
                               return meeting.status();
                             })));
    return meeting;
  });
  auto outcome = task.get_future();
  std::thread(std::move(task)).detach();
  // The roll call's own deadline comes first, since it can say who is missing.
  const auto deadline = Clock::now() + patience + seconds(2);
  while (outcome.wait_for(kPause) != std::future_status::ready) {
    if (worker::StopRequested()) return absl::CancelledError("stopped before training");
    if (Clock::now() < deadline) continue;
    return Late(absl::StrCat("the workers did not meet on port ", launch.store_port, " of ",
                             launch.store_host),
                patience);
  }
  return outcome.get();
}

absl::Status CompareGpus(c10d::Store& store, const Launch& launch, int cuda_device) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  const absl::StatusOr<std::string> uuid = report::GpuUuid(cuda_device);
  store.set(absl::StrCat("gpu/", launch.rank),
            uuid.ok() ? absl::StrCat(*uuid, " of ", host.data()) : "");
  if (launch.rank != 0) return absl::OkStatus();
  std::vector<std::string> gpus(launch.workers);
  for (int rank = 0; rank < launch.workers; ++rank) {
    gpus[rank] = store.get_to_str(absl::StrCat("gpu/", rank));
  }
  return RefuseSharedGpus(gpus);
}

}  // namespace vtrain::standalone
