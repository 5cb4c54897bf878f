#include "worker/standalone/mutual_watch.h"

#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>
#include <vector>

#include <absl/log/log.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "common/worker_exit.h"
#include "worker/report/rank_status.h"

namespace vtrain::standalone {
namespace {

using std::chrono::milliseconds;

constexpr auto kInterval = milliseconds(500);
// How long a rank that knows the verdict waits for the others to read it.
constexpr auto kFarewell = milliseconds(3000);
constexpr const char* kVerdictKey = "verdict";

std::string BeatKey(int rank) { return absl::StrCat("heartbeat/", rank); }

std::string Encode(const Verdict& verdict) {
  return absl::StrCat(verdict.exit_code, " ", verdict.rank, " ", verdict.message);
}

Verdict DecodeVerdict(const std::string& text) {
  const std::vector<std::string> words = absl::StrSplit(text, absl::MaxSplits(' ', 2));
  return {std::stoi(words.at(0)), std::stoi(words.at(1)), words.at(2)};
}

server::Heartbeat DecodeHeartbeat(const std::vector<uint8_t>& bytes) {
  const std::string text(bytes.begin(), bytes.end());
  server::Heartbeat beat{std::stoll(text)};
  if (!beat.status.ParseFromString(text.substr(text.find(' ') + 1))) beat.status.Clear();
  return beat;
}

}  // namespace

MutualWatch::MutualWatch(c10d::Store& store, Launch launch, const v1::Recovery& deadlines,
                         report::EventSink& events, std::function<void(const Verdict&)> leave)
    // A connection of its own, because a wait for a key holds the other one.
    : store_(store.clone()), launch_(std::move(launch)), events_(events), leave_(std::move(leave)) {
  // The meeting was everyone's first sign of life. If rank 0 freezes now, no other will arrive.
  for (int rank = 0; rank < launch_.workers; ++rank) heartbeats_[rank].count = beats_sent_;
  std::thread([this] { Exchange(); }).detach();
  if (watches()) std::thread([this, deadlines] { Judge(deadlines); }).detach();
}

void MutualWatch::Conclude(const Verdict& verdict) {
  {
    const std::scoped_lock lock(mutex_);
    if (!proposed_) proposed_ = verdict;
  }
  // Exchange() ends the process meanwhile, unless the store has gone or is frozen.
  std::this_thread::sleep_for(2 * kInterval + kFarewell);
  leave_(verdict);
  std::abort();
}

void MutualWatch::Exchange() {
  try {
    for (;; std::this_thread::sleep_for(kInterval)) {
      ExchangeHeartbeats();
      const std::optional<Verdict> verdict = ExchangeVerdicts();
      if (!verdict) continue;
      // A rank that is saving will stop by itself, and must not be cut short.
      const bool saving = report::CurrentStatus().activity() == v1::ACTIVITY_SAVING;
      if (verdict->exit_code != worker_exit::kStopped || !saving) LeaveTogether(*verdict);
    }
  } catch (const std::exception& error) {
    LOG(WARNING) << "lost the rendezvous store: " << error.what();
  }
  // Rank 0 takes its store with it when it has finished, and then this process is about to end too.
  std::this_thread::sleep_for(kFarewell);
  if (report::CurrentStatus().activity() == v1::ACTIVITY_EXITING) return;
  Conclude({worker_exit::kFailed, launch_.rank, "lost the connection to the rendezvous store"});
}

void MutualWatch::ExchangeHeartbeats() {
  store_->set(BeatKey(launch_.rank),
              absl::StrCat(++beats_sent_, " ", report::CurrentStatus().SerializeAsString()));
  if (!watches()) return;
  std::vector<std::string> keys;
  keys.reserve(launch_.workers);
  for (int rank = 0; rank < launch_.workers; ++rank) keys.push_back(BeatKey(rank));
  if (!store_->check(keys)) return;
  const std::vector<std::vector<uint8_t>> values = store_->multiGet(keys);
  const std::scoped_lock lock(mutex_);
  for (int rank = 0; rank < launch_.workers; ++rank) {
    heartbeats_[rank] = DecodeHeartbeat(values[rank]);
  }
}

std::optional<Verdict> MutualWatch::ExchangeVerdicts() {
  std::unique_lock lock(mutex_);
  const std::optional<Verdict> proposed = proposed_;
  lock.unlock();
  if (proposed) return DecodeVerdict(store_->compareSet(kVerdictKey, "", Encode(*proposed)));
  if (!store_->check({kVerdictKey})) return std::nullopt;
  return DecodeVerdict(store_->get_to_str(kVerdictKey));
}

void MutualWatch::LeaveTogether(const Verdict& verdict) {
  const auto deadline = std::chrono::steady_clock::now() + kFarewell;
  try {
    // A launcher may kill the rest as soon as one has left, so all wait until all know.
    for (int64_t informed = store_->add("informed", 1);
         informed < launch_.workers && std::chrono::steady_clock::now() < deadline;
         informed = store_->add("informed", 0)) {
      std::this_thread::sleep_for(milliseconds(50));
    }
  } catch (const std::exception& error) {
    LOG(INFO) << "worker 0 has left: " << error.what();
  }
  leave_(verdict);
}

void MutualWatch::Judge(const v1::Recovery& deadlines) {
  // Counting turns and not the clock, a job that was suspended as a whole blames nobody.
  absl::Duration now;
  server::Watchdog watchdog(deadlines, launch_.workers, now);
  for (;; now += absl::FromChrono(kInterval)) {
    std::this_thread::sleep_for(kInterval);
    std::unique_lock lock(mutex_);
    const server::Heartbeats heartbeats = heartbeats_;
    lock.unlock();
    if (const std::string stall = watchdog.FindStall(heartbeats, now); !stall.empty()) {
      Conclude({worker_exit::kFailed, launch_.rank, stall});
    }
    if (launch_.rank != 0) continue;
    if (const std::string slow = watchdog.FindStraggler(heartbeats, now); !slow.empty()) {
      events_.Notice(slow);
    }
  }
}

}  // namespace vtrain::standalone
