#include "server/launch/kubernetes/pod_gang.h"

#include <algorithm>
#include <csignal>

#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

namespace vtrain::server::kubernetes {
namespace {

using std::chrono::seconds;

// As the keeper gives the ranks of one machine, and a little more for the news to travel.
constexpr seconds kGraceAfterFailure{3};
// A kubelet takes a pod's sandbox down before it gives the pod its last phase.
constexpr seconds kTimeToSettle{10};
// Lets another gang, which holds the other half of the machines, take these.
constexpr absl::Duration kPauseAfterTimeOut = absl::Seconds(30);

// Machines share no clock, and their news may overtake each other, so the kind of a pod's first
// exit says which pod is likeliest to have caused the others' end. The lowest is.
int Innocence(const PodState& pod, bool doomed) {
  const GangExit::Rank* first = pod.FirstUnfinished();
  if (first == nullptr) return 4;
  if (first->out_of_memory) return 0;
  const bool told_to_end = pod.deleted || doomed;
  if (first->Stopped()) return told_to_end ? 3 : 1;
  if (first->status.signal == SIGKILL && told_to_end) return 3;
  return first->MayBeEcho() ? 2 : 0;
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
    PodState& known = pods_[state.name];
    if (known.settled) continue;
    known.settled = state.settled;
    // A deletion after a pod's end says nothing about that end.
    if (known.ended && !state.explained) continue;
    known = std::move(state);
  }
  for (auto& [name, pod] : pods_) {
    if (!all || present.contains(name)) continue;
    pod.settled = true;
    if (!pod.live()) continue;
    pod.gone = pod.deleted = true;
    if (pod.disruption.empty()) pod.disruption = "pod " + name + " was deleted";
  }
  NoteExplanation();
  NoteCause();
}

void PodGang::SeePodGone(const Json& pod) {
  SeePods({pod}, /*all=*/false);
  pods_.at(TextAt(pod, "/metadata/name")).gone = true;
}

// A kubelet that shuts down or evicts says so only with the pod's last phase, by when the pod's
// exit, or its echo, may have been taken for the cause.
void PodGang::NoteExplanation() {
  for (const auto& [name, pod] : pods_) {
    if (explained_ || timed_out_ || !pod.explained) continue;
    cause_known_ = explained_ = true;
    blameless_ = pod.rejection.empty();
    problem_ = blameless_ ? pod.disruption : pod.rejection;
  }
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
    cause_known_ |= first != nullptr && pod.disruption.empty() && !first->Stopped();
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
  for (std::string& name : PodsToKill()) doomed_.insert(std::move(name));
}

void PodGang::GiveUp(std::string obstacle) {
  problem_ = std::move(obstacle);
  cause_known_ = explained_ = hopeless_ = withdrawn_ = true;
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
    if (first != nullptr && !first->Stopped()) return kGraceAfterFailure;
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

bool PodGang::AwaitsLastPhase() const {
  return std::ranges::any_of(pods_, [](const auto& entry) {
    const PodState& pod = entry.second;
    return pod.FirstUnfinished() != nullptr && !pod.settled && !pod.gone;
  });
}

bool PodGang::Over() const {
  if (job_ && job_->complete) return true;
  // A dead machine never confirms a pod's end. The run folder fences off whatever may still run.
  if (killed_for_ > patience_.lost_pod) return true;
  if (std::ranges::any_of(pods_, [](auto& pod) { return pod.second.live(); })) return false;
  if (AwaitsLastPhase() && settling_for_ <= kTimeToSettle) return false;
  if (withdrawn_) return !job_;
  // The news of the pods may lag behind that of their Job.
  return placed_ || ending_for_ > kGraceAfterFailure;
}

void PodGang::Advance(Clock::time_point now, const std::string& blindness) {
  if (exit_) return;
  const Clock::duration since = now - last_advance_.value_or(now);
  last_advance_ = now;
  const auto passed = blindness.empty() ? std::min<Clock::duration>(since, seconds(1)) : seconds(0);
  gang_.unseen = blindness;
  AwaitPlacement(passed, blindness);
  const std::optional<Clock::duration> grace = GraceOfSurvivors();
  if (grace || (job_ ? !job_->failure.empty() : job_seen_)) ending_for_ += passed;
  if (grace && ending_for_ > *grace) Kill();
  if (killing_) killed_for_ += passed;
  settling_for_ = AwaitsLastPhase() ? settling_for_ + passed : seconds(0);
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
  std::ranges::stable_sort(pods, {}, [this](const PodState* pod) {
    return Innocence(*pod, doomed_.contains(pod->name));
  });
  for (const PodState* pod : pods) {
    exit.ranks.insert(exit.ranks.end(), pod->ranks.begin(), pod->ranks.end());
  }
  exit.problem = problem_;
  exit.blameless = blameless_;
  exit.hopeless = hopeless_;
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
