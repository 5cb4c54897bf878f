#include "server/jobs/watchdog.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

namespace vtrain::server {
namespace {

constexpr absl::Duration kTimeToReconnect = absl::Seconds(3);

struct Phase {
  std::string doing;
  const char* key;
  int seconds;
};

Phase PhaseOf(const v1::RankStatus& status, const v1::Recovery& deadlines) {
  const int64_t next_step = int64_t{status.step()} + 1;
  switch (status.activity()) {
    case v1::ACTIVITY_INDEXING:
      return {"indexing the data", "start", deadlines.start_seconds()};
    case v1::ACTIVITY_ENCODING:
      return {"filling the cache", "start", deadlines.start_seconds()};
    case v1::ACTIVITY_LOADING_WEIGHTS:
      return {"loading weights", "start", deadlines.start_seconds()};
    case v1::ACTIVITY_READING_CLIPS:
      return {absl::StrCat("reading clips for step ", next_step), "step", deadlines.step_seconds()};
    case v1::ACTIVITY_TRAINING:
      return {absl::StrCat("training step ", next_step), "step", deadlines.step_seconds()};
    case v1::ACTIVITY_EVALUATING:
      return {absl::StrCat("evaluating step ", status.step()), "eval", deadlines.eval_seconds()};
    case v1::ACTIVITY_SAVING:
      return {absl::StrCat("saving step ", status.step()), "save", deadlines.save_seconds()};
    case v1::ACTIVITY_EXPORTING:
      return {"exporting the model", "save", deadlines.save_seconds()};
    case v1::ACTIVITY_EXITING:
      return {"exiting", "save", deadlines.save_seconds()};
    default:
      return {"starting", "start", deadlines.start_seconds()};
  }
}

std::string Stall(const std::vector<int>& ranks, std::string_view what, const Phase& phase) {
  return absl::StrCat(ranks.size() == 1 ? "worker " : "workers ", absl::StrJoin(ranks, ", "), " ",
                      what, " for ", phase.seconds, " s while ", phase.doing, " (recovery.",
                      phase.key, "_seconds)");
}

}  // namespace

Watchdog::Watchdog(v1::Recovery deadlines, int workers, absl::Duration now, bool adopted)
    : deadlines_(std::move(deadlines)),
      ranks_(workers, {.heard = adopted ? now + kTimeToReconnect : now}),
      adopted_(adopted),
      last_progress_(now) {}

std::string Watchdog::FindSilence(absl::Duration now) const {
  const bool any_exiting = std::ranges::any_of(
      ranks_, [](const Rank& rank) { return rank.last.status.activity() == v1::ACTIVITY_EXITING; });
  // The one that has been silent for longest is the likeliest cause of the others' silence.
  const Rank* silent = nullptr;
  Phase broken;
  for (const Rank& rank : ranks_) {
    Phase phase = PhaseOf(rank.last.status, deadlines_);
    // Loading libraries can be slow, and so can giving back a GPU's memory.
    if (adopted_ && rank.last.count == 0) phase.doing = "being adopted";
    if ((adopted_ || rank.last.count > 0) && !any_exiting) {
      phase = {phase.doing, "silence", deadlines_.silence_seconds()};
    }
    if (now - rank.heard <= absl::Seconds(phase.seconds)) continue;
    if (silent != nullptr && silent->heard <= rank.heard) continue;
    silent = &rank;
    broken = phase;
  }
  if (silent == nullptr) return "";
  return Stall({static_cast<int>(silent - ranks_.data())}, "gave no sign of life", broken);
}

std::string Watchdog::FindStall(const Heartbeats& heartbeats, absl::Duration now) {
  for (const auto& [number, beat] : heartbeats) {
    Rank& rank = ranks_.at(number);
    if (const v1::Activity doing = beat.status.activity();
        beat.status.progress() != rank.last.status.progress()) {
      last_progress_ = now;
      if (doing == v1::ACTIVITY_SAVING || doing == v1::ACTIVITY_EXPORTING) last_saving_ = now;
    }
    if (beat.count != rank.last.count) rank = {beat, now};
  }
  if (std::string silence = FindSilence(now); !silence.empty() || ranks_.empty()) return silence;
  // The others wait in a collective that this one has not reached.
  const auto collectives = [](const Rank& rank) { return rank.last.status.collectives(); };
  const Rank& hindmost = *std::ranges::min_element(ranks_, {}, collectives);
  const Phase phase = PhaseOf(hindmost.last.status, deadlines_);
  if (now - last_progress_ <= absl::Seconds(phase.seconds)) return "";
  std::vector<int> stuck;
  for (int number = 0; number < std::ssize(ranks_); ++number) {
    if (collectives(ranks_[number]) == collectives(hindmost)) stuck.push_back(number);
  }
  // A rank that froze inside a collective has begun as many as the others.
  const auto quietest = std::ranges::min_element(ranks_, {}, &Rank::heard);
  if (now - quietest->heard > absl::Seconds(phase.seconds) / 2 + absl::Milliseconds(500)) {
    stuck = {static_cast<int>(quietest - ranks_.begin())};
  }
  return Stall(stuck, "made no progress", phase);
}

std::string Watchdog::FindStraggler(const Heartbeats& heartbeats, absl::Duration now) {
  constexpr int64_t kFewestSteps = 10;
  constexpr absl::Duration kShortestWindow = absl::Seconds(5);
  constexpr double kSlowFactor = 1.5;
  if (ranks_.size() < 2 || heartbeats.size() < ranks_.size()) return "";
  if (!window_start_.empty() && now - window_start_time_ < kShortestWindow) return "";
  struct Pace {
    int rank;
    double compute, data_wait;
    double total() const { return compute + data_wait; }
  };
  std::vector<Pace> paces;
  for (const auto& [rank, beat] : heartbeats) {
    const v1::RankStatus& before =
        window_start_.empty() ? v1::RankStatus::default_instance() : window_start_.at(rank).status;
    const auto steps = static_cast<double>(beat.status.timed_steps() - before.timed_steps());
    // The first window begins after the first step, which warms up.
    if (steps < (window_start_.empty() ? 1 : kFewestSteps)) return "";
    paces.push_back({rank, (beat.status.compute_seconds() - before.compute_seconds()) / steps,
                     (beat.status.data_wait_seconds() - before.data_wait_seconds()) / steps});
  }
  window_start_time_ = now;
  if (std::exchange(window_start_, heartbeats).empty()) return "";
  std::ranges::sort(paces, {}, &Pace::total);
  const Pace &usual = paces[(paces.size() - 1) / 2], &slowest = paces.back();
  if (slowest.total() <= kSlowFactor * usual.total() ||
      !named_stragglers_.insert(slowest.rank).second) {
    return "";
  }
  const bool data = slowest.data_wait - usual.data_wait > slowest.compute - usual.compute;
  return absl::StrFormat(
      "worker %d is a straggler: it takes %.3g s a step against the others' %.3g s, mostly %s",
      slowest.rank, slowest.total(), usual.total(), data ? "waiting for clips" : "computing");
}

}  // namespace vtrain::server
