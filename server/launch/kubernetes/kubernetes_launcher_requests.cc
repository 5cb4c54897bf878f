// The requests follow from the present state alone, so one that fails is simply due again.
#include <algorithm>

#include <absl/log/log.h>

#include "server/launch/kubernetes/kubernetes_launcher.h"

namespace vtrain::server::kubernetes {
namespace {

using Reply = absl::StatusOr<Json>;

constexpr auto kRoundInterval = std::chrono::milliseconds(50);
constexpr auto kInquiryInterval = std::chrono::seconds(2);

bool Deleted(const Reply& reply) { return reply.ok() || absl::IsNotFound(reply.status()); }

std::string LatestMessage(const Json& events) {
  std::string time, message;
  for (const Json& event : At(events, "/items")) {
    if (TextAt(event, "/lastTimestamp") < time) continue;
    time = TextAt(event, "/lastTimestamp");
    message = TextAt(event, "/message");
  }
  return message;
}

}  // namespace

// The Secret comes second, so that it has an owner from the start and cannot be left behind.
void KubernetesLauncher::AddCreation(const std::string& name, Entry& entry,
                                     std::vector<Request>& requests) {
  if (entry.pods.job()) entry.job_uid = entry.pods.job()->uid;
  const bool is_job = entry.job_uid.empty();
  if (is_job ? entry.job_to_create.is_null() : entry.token_to_store.empty()) return;
  const auto on_reply = [this, name, is_job](const Reply& reply) {
    // If it exists, the answer to an earlier try was lost.
    const bool made = reply.ok() || absl::IsAlreadyExists(reply.status());
    Entry* same = FindJob(name);
    if (same == nullptr) return true;
    const std::string obstacle = absl::StrCat("its ", is_job ? "Job" : "Secret",
                                              " cannot be created: ", reply.status().message());
    same->pods.SetObstacle(made ? "" : obstacle);
    if (absl::IsInvalidArgument(reply.status())) same->pods.GiveUp(obstacle);
    if (made && is_job) same->job_to_create = nullptr;
    if (made && !is_job) same->token_to_store.clear();
    if (reply.ok() && is_job) same->job_uid = TextAt(*reply, "/metadata/uid");
    return made;
  };
  // A misspelt key of the template would otherwise be dropped.
  requests.push_back({"POST", PathOf(is_job ? "jobs" : "secrets") + "?fieldValidation=Strict",
                      is_job ? entry.job_to_create
                             : SecretManifest(options_.blueprint, entry.pods.gang(),
                                              entry.token_to_store, entry.job_uid),
                      on_reply, name});
}

// A pod that a quota or a policy refuses leaves no trace but an event.
void KubernetesLauncher::AddInquiry(const std::string& name, Entry& entry,
                                    std::vector<Request>& requests) {
  if (!entry.token_to_store.empty()) return;
  if (!entry.pods.lacks_pods() || entry.pods.job()->suspended) {
    entry.pods.SetObstacle("");
    entry.next_inquiry = Clock::now() + kInquiryInterval;
  }
  if (Clock::now() < entry.next_inquiry) return;
  entry.next_inquiry = Clock::now() + kInquiryInterval;
  const auto on_reply = [this, name](const Reply& reply) {
    const std::string message = reply.ok() ? LatestMessage(*reply) : "";
    if (Entry* same = FindJob(name); same != nullptr && !message.empty()) {
      same->pods.SetObstacle("its pods cannot be created: " + message);
    }
    return reply.ok();
  };
  const std::string fields = "reason=FailedCreate,involvedObject.uid=" + entry.pods.job()->uid;
  requests.push_back({"GET",
                      PathOf("events") + "?fieldSelector=" + ApiClient::Escape(fields),
                      {},
                      on_reply,
                      name});
}

void KubernetesLauncher::AddKills(const std::string& name, const Entry& entry,
                                  std::vector<Request>& requests) {
  for (const std::string& pod : entry.pods.PodsToKill()) {
    if (entry.killed.contains(pod)) continue;
    const auto on_reply = [this, name, pod](const Reply& reply) {
      if (Entry* same = FindJob(name); same != nullptr && Deleted(reply)) same->killed.insert(pod);
      return Deleted(reply);
    };
    // With 0, the pod would vanish at once, and say nothing of whether its processes have.
    requests.push_back(
        {"DELETE", PathOf("pods") + "/" + pod, {{"gracePeriodSeconds", 1}}, on_reply, pod});
  }
}

std::vector<KubernetesLauncher::Request> KubernetesLauncher::DueRequests() {
  const std::scoped_lock lock(mutex_);
  std::vector<Request> requests;
  for (auto& [name, entry] : gangs_) AddKills(name, entry, requests);
  for (const std::string& name : jobs_) {
    if (const Entry* entry = FindJob(name); entry != nullptr && !entry->pods.withdrawn()) continue;
    const auto on_reply = [this, name](const Reply& reply) {
      if (Deleted(reply)) jobs_.erase(name);
      return Deleted(reply);
    };
    // By default, a Job's pods would be left running.
    requests.push_back({"DELETE",
                        PathOf("jobs") + "/" + name,
                        {{"propagationPolicy", "Background"}},
                        on_reply,
                        name});
  }
  for (auto& [name, entry] : gangs_) {
    if (entry.pods.withdrawn()) continue;
    AddCreation(name, entry, requests);
    AddInquiry(name, entry, requests);
  }
  return requests;
}

void KubernetesLauncher::ActUntil(const std::stop_token& stop) {
  // By subject, so that one object that is refused delays no other.
  std::map<std::string, Retry> retries;
  while (Sleep(kRoundInterval, stop)) {
    const std::vector<Request> requests = DueRequests();
    if (requests.empty()) retries.clear();
    for (const Request& request : requests) {
      Retry& retry = retries[request.subject];
      if (Clock::now() < retry.not_before) continue;
      const Reply reply = api_.Call(request.method, request.path, request.body, stop);
      if (stop.stop_requested()) return;
      const std::scoped_lock lock(mutex_);
      if (request.on_reply(reply)) {
        retries.erase(request.subject);
        continue;
      }
      LOG_EVERY_N_SEC(WARNING, 10)
          << request.method << " " << request.path << ": " << reply.status().message();
      retry.not_before = Clock::now() + retry.back_off.Next();
    }
  }
}

}  // namespace vtrain::server::kubernetes
