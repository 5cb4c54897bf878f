#include "server/launch/kubernetes/object_states.h"

#include <algorithm>
#include <csignal>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "common/worker_exit.h"
#include "server/launch/kubernetes/manifests.h"
#include "server/launch/pod_report.h"

namespace vtrain::server::kubernetes {
namespace {

// Null unless the object has it with that status.
Json Condition(const Json& object, const std::string& type, const std::string& status) {
  for (const Json& condition : At(object, "/status/conditions")) {
    if (TextAt(condition, "/type") == type && TextAt(condition, "/status") == status) {
      return condition;
    }
  }
  return {};
}

// Most of Kubernetes' accounts have a reason in one word, and perhaps a message.
std::string Account(const Json& account) {
  const std::string message(absl::StripAsciiWhitespace(TextAt(account, "/message")));
  return message.empty() ? TextAt(account, "/reason") : message;
}

std::string Hindrance(const Json& pod) {
  if (const Json unplaced = Condition(pod, "PodScheduled", "False"); !unplaced.is_null()) {
    return TextAt(unplaced, "/reason") == "Unschedulable"
               ? "fits on no machine: " + Account(unplaced)
               : "is not scheduled: " + Account(unplaced);
  }
  for (const char* list : {"/status/initContainerStatuses", "/status/containerStatuses"}) {
    for (const Json& container : At(pod, list)) {
      const Json& waiting = At(container, "/state/waiting");
      const std::string reason = TextAt(waiting, "/reason");
      if (absl::StrContains(reason, "Image") || reason == "RegistryUnavailable") {
        return absl::StrCat("cannot pull the image ", TextAt(container, "/image"), ": ",
                            Account(waiting));
      }
      if (!reason.empty() && reason != "ContainerCreating" && reason != "PodInitializing") {
        return "cannot start: " + Account(waiting);
      }
    }
  }
  return "";
}

std::vector<GangExit::Rank> RanksOf(const Json& terminated, int first_rank) {
  const bool out_of_memory = TextAt(terminated, "/reason") == "OOMKilled";
  const std::string message(absl::StripAsciiWhitespace(TextAt(terminated, "/message")));
  std::vector<GangExit::Rank> ranks = ParsePodReport(message);
  if (ranks.empty()) {
    // A runtime gives a signal as a shell does.
    const int code = static_cast<int>(NumberAt(terminated, "/exitCode"));
    ranks.push_back({first_rank,
                     code > 128 && code < 128 + NSIG ? ExitStatus{.signal = code - 128}
                                                     : ExitStatus{.code = code},
                     message.substr(message.rfind('\n') + 1)});
  }
  for (GangExit::Rank& rank : ranks) {
    rank.out_of_memory |= out_of_memory && rank.status.signal == SIGKILL;
  }
  return ranks;
}

}  // namespace

JobState JobState::Of(const Json& job) {
  JobState state{.uid = TextAt(job, "/metadata/uid"),
                 .suspended = At(job, "/spec/suspend") == true,
                 .complete = !Condition(job, "Complete", "True").is_null()};
  if (const Json failed = Condition(job, "Failed", "True"); !failed.is_null()) {
    state.failure = "its Kubernetes Job failed: " + Account(failed);
  }
  return state;
}

PodState PodState::Of(const Json& pod, int pod_workers) {
  PodState state{.name = TextAt(pod, "/metadata/name"), .node = TextAt(pod, "/spec/nodeName")};
  const char* index = "/metadata/annotations/batch.kubernetes.io~1job-completion-index";
  if (!absl::SimpleAtoi(TextAt(pod, index), &state.index)) state.index = 0;
  const std::string subject =
      absl::StrCat("pod ", state.name, state.node.empty() ? "" : " on ", state.node, " ");
  const std::string phase = TextAt(pod, "/status/phase");
  state.ended = state.settled = phase == "Succeeded" || phase == "Failed";
  state.deleted = !At(pod, "/metadata/deletionTimestamp").is_null();
  for (const Json& container : At(pod, "/status/containerStatuses")) {
    if (TextAt(container, "/name") != kWorkerContainer) continue;
    const Json& terminated = At(container, "/state/terminated");
    // That reason is the kubelet's word for a container that never was, or that it has lost.
    if (!terminated.is_null() && TextAt(terminated, "/reason") != "ContainerStatusUnknown") {
      state.ended = true;
      state.ranks = RanksOf(terminated, state.index * pod_workers);
    }
    state.started = !state.ranks.empty() || !At(container, "/state/running").is_null();
    state.lacks_secret = absl::StrContains(TextAt(container, "/state/waiting/message"),
                                           "\"" + JobNameOfPod(pod) + "\" not found");
  }
  if (const std::string why = Hindrance(pod); !why.empty()) state.hindrance = subject + why;
  const Json target = Condition(pod, "DisruptionTarget", "True");
  const std::string reason = TextAt(pod, "/status/reason");
  // A kubelet that is short of memory or disk evicts first those that use more than they asked for.
  const bool crowded_out =
      TextAt(target, "/reason") == "TerminationByKubelet" && reason == "Evicted";
  if (!target.is_null() && !crowded_out) {
    // The condition alone announces an eviction that may yet be called off.
    state.explained = state.deleted || state.ended;
    if (state.explained) state.disruption = subject + "was evicted: " + Account(target);
  } else if (crowded_out || (phase == "Failed" && !reason.empty())) {
    state.explained = true;
    state.rejection = subject + "was ended by its machine: " + Account(At(pod, "/status"));
  } else if (state.deleted) {
    state.disruption = subject + "was deleted";
  } else if (phase == "Failed" && state.ranks.empty()) {
    state.rejection = subject + "failed before its workers started";
  }
  return state;
}

const GangExit::Rank* PodState::FirstUnfinished() const {
  const auto found = std::ranges::find_if(
      ranks, [](const GangExit::Rank& rank) { return !rank.status.Is(worker_exit::kDone); });
  return found == ranks.end() ? nullptr : &*found;
}

}  // namespace vtrain::server::kubernetes
