#include "server/launch/kubernetes/pod_gang.h"

#include <algorithm>
#include <csignal>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include "common/worker_exit.h"

namespace vtrain::server::kubernetes {
namespace {

using std::chrono::seconds;

// As the keeper gives the ranks of one machine, and a little more for the news to travel.
constexpr seconds kGraceAfterFailure{3};
constexpr seconds kGraceAfterStop{20};
// Lets another gang, which holds the other half of the machines, take these.
constexpr absl::Duration kPauseAfterTimeOut = absl::Seconds(30);

bool Stopped(const ExitStatus& status) {
  return status.Is(worker_exit::kStopped) || status.signal == SIGTERM;
}

// Machines share no clock, and their news may overtake each other, so the kind of a pod's first
// exit says which pod is likeliest to have caused the others' end. The lowest is.
int Innocence(const PodState& pod) {
  const GangExit::Rank* first = pod.FirstUnfinished();
  if (first == nullptr) return 4;
  const ExitStatus& status = first->status;
  if (first->out_of_memory) return 0;
  if (Stopped(status)) return pod.deleted ? 3 : 1;
  if (status.signal == SIGKILL && pod.deleted) return 3;
  // That is also how a rank ends whose peer has gone.
  return status.Is(worker_exit::kFailed) || status.signal == SIGABRT ? 2 : 0;
}

}  // namespace

void PodGang::SeeJob(const std::optional<JobState>& job) {
  job_ = job;
  job_seen_ |= job.has_value();
}

PodState PodGang::Read(const Json& pod) const {
  return PodState::Of(pod, static_cast<int>(gang_.slots.size()) / size_);
}

void PodGang::SeePods(const std::vector<Json>& pods, bool all) {
  std::set<std::string> present;
  for (const Json& pod : pods) {
    PodState state = Read(pod);
    present.insert(state.name);
    // What happens to a pod after its end says nothing about that end.
    if (PodState& known = pods_[state.name]; !known.ended) known = std::move(state);
  }
  for (auto& [name, pod] : pods_) {
    if (!all || present.contains(name) || !pod.live()) continue;
    pod.gone = pod.deleted = true;
    if (pod.disruption.empty()) pod.disruption = "pod " + name + " was deleted";
  }
  NoteCause();
}

void PodGang::SeePodGone(const Json& pod) {
  SeePods({pod}, /*all=*/false);
  pods_.at(TextAt(pod, "/metadata/name")).gone = true;
}

// The Job controller deletes the other pods when one fails, which is then no disruption.
void PodGang::NoteCause() {
  if (cause_known_ || withdrawn_ || killing_) return;
  for (const auto& [name, pod] : pods_) {
    if (pod.rejection.empty()) continue;
    cause_known_ = true;
    problem_ = pod.rejection;
  }
  for (const auto& [name, pod] : pods_) {
    const GangExit::Rank* first = pod.FirstUnfinished();
    cause_known_ |= first != nullptr && pod.disruption.empty() && !Stopped(first->status);
  }
  for (const auto& [name, pod] : pods_) {
    if (cause_known_ || pod.disruption.empty()) continue;
    cause_known_ = blameless_ = true;
    problem_ = pod.disruption;
  }
  for (const auto& [name, pod] : pods_) cause_known_ |= pod.FirstUnfinished() != nullptr;
}

void PodGang::Kill() {
  Stop();
  killing_ = true;
}

std::string PodGang::Hindrance() const {
  if (!obstacle_.empty()) return obstacle_;
  if (job_ && job_->suspended) return "its Kubernetes Job is suspended until its queue admits it";
  const auto started = std::ranges::count_if(pods_, [](auto& pod) { return pod.second.started; });
  std::string text = absl::StrCat(started, " of its ", size_, size_ == 1 ? " pod" : " pods",
                                  started == 1 ? " has" : " have", " started");
  for (const auto& [name, pod] : pods_) {
    if (!pod.hindrance.empty()) return absl::StrCat(text, "; ", pod.hindrance);
  }
  return text;
}

void PodGang::AwaitPlacement(Clock::duration passed, const std::string& blindness) {
  placed_ |= std::ranges::count_if(pods_, [](auto& pod) { return pod.second.started; }) >= size_;
  gang_.waiting = placed_ ? "" : blindness.empty() ? Hindrance() : blindness;
  if (placed_ || withdrawn_) return;
  // The rest would wait for that pod for ever.
  withdrawn_ = cause_known_;
  if (withdrawn_) return;
  if (!job_ || !job_->suspended) waited_ += passed;
  // The token went with the coordinator that died between making the Job and its Secret.
  if (gang_.adopted &&
      std::ranges::any_of(pods_, [](auto& pod) { return pod.second.lacks_secret; })) {
    problem_ = "the coordinator was restarted";
  } else if (waited_ > patience_.placement) {
    problem_ = absl::StrCat("it was not placed within ",
                            absl::FormatDuration(absl::FromChrono(patience_.placement)), ": ",
                            gang_.waiting);
    timed_out_ = true;
  }
  if (!problem_.empty()) cause_known_ = blameless_ = withdrawn_ = true;
}

// A rank whose peer is gone may sit in a collective that NCCL never ends.
std::optional<Clock::duration> PodGang::GraceOfSurvivors() const {
  std::optional<Clock::duration> grace;
  if (withdrawn_) grace = kGraceAfterStop;
  for (const auto& [name, pod] : pods_) {
    const GangExit::Rank* first = pod.FirstUnfinished();
    if (first != nullptr && !Stopped(first->status)) return kGraceAfterFailure;
    if (!pod.live() && (first != nullptr || pod.ranks.empty())) grace = kGraceAfterStop;
  }
  return grace;
}

std::vector<std::string> PodGang::PodsToKill() const {
  std::vector<std::string> names;
  for (const auto& [name, pod] : pods_) {
    if (killing_ && pod.live()) names.push_back(name);
  }
  return names;
}

bool PodGang::Over() const {
  if (job_ && job_->complete) return true;
  // A dead machine never confirms a pod's end. The run folder fences off whatever may still run.
  if (killed_for_ > patience_.lost_pod) return true;
  if (std::ranges::any_of(pods_, [](auto& pod) { return pod.second.live(); })) return false;
  if (withdrawn_) return !job_;
  // The news of the pods may lag behind that of their Job.
  return placed_ || ending_for_ > kGraceAfterFailure;
}

void PodGang::Advance(Clock::time_point now, const std::string& blindness) {
  if (exit_) return;
  const Clock::duration since = now - last_advance_.value_or(now);
  last_advance_ = now;
  const auto passed = blindness.empty() ? std::min<Clock::duration>(since, seconds(1)) : seconds(0);
  AwaitPlacement(passed, blindness);
  const std::optional<Clock::duration> grace = GraceOfSurvivors();
  if (grace || (job_ ? !job_->failure.empty() : job_seen_)) ending_for_ += passed;
  if (grace && ending_for_ > *grace) Kill();
  if (killing_) killed_for_ += passed;
  if (Over()) exit_ = Conclude();
}

GangExit PodGang::Conclude() const {
  GangExit exit{gang_.job_id, gang_.attempt};
  std::vector<const PodState*> pods;
  pods.reserve(pods_.size());
  for (const auto& [name, pod] : pods_) pods.push_back(&pod);
  const auto finished = std::ranges::count_if(pods, [](const PodState* pod) {
    return !pod->ranks.empty() && pod->FirstUnfinished() == nullptr;
  });
  if ((job_ && job_->complete) || finished >= size_) return exit;
  std::ranges::stable_sort(pods, {}, [](const PodState* pod) { return Innocence(*pod); });
  for (const PodState* pod : pods) {
    exit.ranks.insert(exit.ranks.end(), pod->ranks.begin(), pod->ranks.end());
  }
  exit.problem = problem_;
  exit.blameless = blameless_;
  if (timed_out_) exit.pause = std::min(kPauseAfterTimeOut, absl::FromChrono(patience_.placement));
  const bool told = !pods.empty() && pods.front()->FirstUnfinished() != nullptr;
  if (!exit.problem.empty() || (told && (cause_known_ || !withdrawn_))) return exit;
  exit.blameless = true;
  if (withdrawn_) {
    exit.problem = "its pods had not all started";
  } else {
    exit.problem = job_ && !job_->failure.empty() ? "its pods are gone, and " + job_->failure
                                                  : "its pods were deleted or lost";
  }
  return exit;
}

}  // namespace vtrain::server::kubernetes
