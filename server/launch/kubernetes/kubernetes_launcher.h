#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "server/launch/kubernetes/informer.h"
#include "server/launch/kubernetes/manifests.h"
#include "server/launch/kubernetes/pod_gang.h"

namespace vtrain::server::kubernetes {

struct KubernetesLauncherOptions {
  std::string api_server;
  std::filesystem::path credentials;  // Holds ca.crt and token.
  std::string name_space;
  Blueprint blueprint;
  Patience patience;
  // Passes a request to save, stop or die to the workers, with the answers to their heartbeats.
  std::function<void(const Gang&, Launcher::Signal)> relay;
};

// Runs each gang as an Indexed Job. Its caller never waits for the API server: two threads watch
// Jobs and pods, and a third makes them agree with what is wanted. Gangs outlive it.
class KubernetesLauncher final : public Launcher {
 public:
  // Adopts the Jobs that bear this coordinator's name. It is UNAVAILABLE if the API server is.
  static absl::StatusOr<std::unique_ptr<KubernetesLauncher>> Open(
      KubernetesLauncherOptions options);
  ~KubernetesLauncher() override;

  absl::Status Start(const Gang& gang, const GangSettings& settings) override;
  void Send(const std::string& job_id, Signal signal) override;
  std::vector<Gang> Running() const override;
  std::vector<GangExit> Exits() override;
  void Forget(const std::string& job_id) override;

 private:
  struct Entry {
    PodGang pods;
    Json job_to_create;
    std::string token_to_store;
    std::string job_uid;
    std::set<std::string> killed;
    Clock::time_point next_inquiry;  // Into why it lacks pods.
  };
  struct Request {
    std::string method, path;
    Json body;
    // Runs under the lock. It returns false if the request is to be made again after a pause.
    std::function<bool(const absl::StatusOr<Json>&)> on_reply;
    std::string subject;  // The name of the Job or pod.
  };
  struct Retry {
    BackOff back_off;
    Clock::time_point not_before;
  };

  explicit KubernetesLauncher(KubernetesLauncherOptions options);

  std::string PathOf(const std::string& kind) const;
  Informer::Listener JobListener();
  Informer::Listener PodListener();
  void Adopt(const std::vector<Json>& jobs);
  Entry* FindJob(const std::string& name);
  Entry* FindGang(const std::string& job_id);

  // The third thread's work, in kubernetes_launcher_requests.cc.
  void ActUntil(const std::stop_token& stop);
  std::vector<Request> DueRequests();
  void AddCreation(const std::string& name, Entry& entry, std::vector<Request>& requests);
  void AddInquiry(const std::string& name, Entry& entry, std::vector<Request>& requests);
  void AddKills(const std::string& name, const Entry& entry, std::vector<Request>& requests);

  KubernetesLauncherOptions options_;
  ApiClient api_;
  Informer job_informer_, pod_informer_;
  mutable std::mutex mutex_;
  bool adopted_ = false;
  std::map<std::string, Entry> gangs_;  // By the name of their Job.
  std::set<std::string> jobs_;          // Those that exist, and are not being deleted.
  std::string job_trouble_, pod_trouble_;
  std::vector<std::jthread> threads_;
};

}  // namespace vtrain::server::kubernetes
