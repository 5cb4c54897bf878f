#include "worker/engine/file_barrier.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "common/file_descriptor.h"
#include "common/progress.h"
#include "common/status.h"
#include "worker/engine/stopwatch.h"

namespace vtrain::engine {
namespace {

constexpr const char* kAbandoned = "barrier-abandoned";

}  // namespace

std::filesystem::path FileBarrier::Arrival(int rank) const {
  return folder_ / absl::StrCat("barrier-", meetings_, "-rank-", rank);
}

bool FileBarrier::Abandoned() const {
  return context_.stop_requested() || Exists(folder_ / kAbandoned);
}

// It only hurries the others. What all agree on is in their arrivals.
void FileBarrier::Abandon() const {
  if (Exists(folder_ / kAbandoned)) return;
  context_.files.WriteFile(folder_ / kAbandoned, "").IgnoreError();
}

absl::Status FileBarrier::Meet(const absl::Status& outcome) {
  if (context_.group.size() == 1) return outcome;
  ++meetings_;
  if (!outcome.ok()) Abandon();
  const std::filesystem::path own = Arrival(context_.group.rank());
  const std::string draft = own.string() + ".draft";
  absl::Status written = context_.files.WriteFile(
      draft, static_cast<char>(outcome.code()) + std::string(outcome.message()));
  if (written.ok()) written = context_.files.Rename(draft, own);
  if (!written.ok()) return outcome.ok() ? written : outcome;
  // The watchdog blames those that have begun the fewest collectives. Waiting is no progress, or
  // it would hide a rank that hangs.
  progress::BeginCollective();
  const Stopwatch waited;
  absl::Status worst;
  for (int rank = 0; rank < context_.group.size(); ++rank) {
    while (!Exists(Arrival(rank))) {
      if (!IsFolder(folder_)) return absl::AbortedError("a newer attempt has taken over the run");
      if (context_.stop_requested()) Abandon();
      // A short wait ends promptly, and a long one spares the file server.
      std::this_thread::sleep_for(
          std::chrono::duration<double>(std::clamp(waited.seconds() / 100, 0.001, 0.5)));
    }
    VT_ASSIGN_OR_RETURN(const std::string arrival, ReadFile(Arrival(rank)));
    if (arrival.empty()) return Damaged(Arrival(rank).string(), " is empty");
    const absl::Status theirs(static_cast<absl::StatusCode>(arrival[0]), arrival.substr(1));
    // One that fails cancels the others.
    if (worst.ok() || (absl::IsCancelled(worst) && !theirs.ok())) worst = theirs;
  }
  return worst;
}

}  // namespace vtrain::engine
