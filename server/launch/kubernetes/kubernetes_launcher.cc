#include "server/launch/kubernetes/kubernetes_launcher.h"

#include <utility>

#include "common/status.h"

namespace vtrain::server::kubernetes {
namespace {

std::string Selection(const KubernetesLauncherOptions& options) {
  return "?labelSelector=" + ApiClient::Escape(LabelSelector(options.blueprint.coordinator_name));
}

bool BeingDeleted(const Json& job) { return !At(job, "/metadata/deletionTimestamp").is_null(); }

}  // namespace

KubernetesLauncher::KubernetesLauncher(KubernetesLauncherOptions options)
    : options_(std::move(options)),
      api_(options_.api_server, options_.credentials),
      job_informer_(api_, PathOf("jobs") + Selection(options_), JobListener()),
      pod_informer_(api_, PathOf("pods") + Selection(options_), PodListener()) {}

absl::StatusOr<std::unique_ptr<KubernetesLauncher>> KubernetesLauncher::Open(
    KubernetesLauncherOptions options) {
  std::unique_ptr<KubernetesLauncher> launcher(new KubernetesLauncher(std::move(options)));
  KubernetesLauncher* self = launcher.get();
  VT_RETURN_IF_ERROR(self->job_informer_.List({}));
  VT_RETURN_IF_ERROR(self->pod_informer_.List({}));
  for (Informer* informer : {&self->job_informer_, &self->pod_informer_}) {
    self->threads_.emplace_back([=](const std::stop_token& stop) { informer->FollowUntil(stop); });
  }
  self->threads_.emplace_back([=](const std::stop_token& stop) { self->ActUntil(stop); });
  return launcher;
}

// Each thread may take a second to notice.
KubernetesLauncher::~KubernetesLauncher() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

std::string KubernetesLauncher::PathOf(const std::string& kind) const {
  return absl::StrCat(kind == "jobs" ? "/apis/batch/v1" : "/api/v1", "/namespaces/",
                      ApiClient::Escape(options_.name_space), "/", kind);
}

KubernetesLauncher::Entry* KubernetesLauncher::FindJob(const std::string& name) {
  const auto found = gangs_.find(name);
  return found == gangs_.end() ? nullptr : &found->second;
}

KubernetesLauncher::Entry* KubernetesLauncher::FindGang(const std::string& job_id) {
  for (auto& [name, entry] : gangs_) {
    if (entry.pods.gang().job_id == job_id) return &entry;
  }
  return nullptr;
}

// Takes each job's latest attempt. The other Jobs belong to no gang, and so are deleted.
void KubernetesLauncher::Adopt(const std::vector<Json>& jobs) {
  for (const Json& job : jobs) {
    const std::optional<Gang> gang = GangOf(job);
    const int pods = static_cast<int>(NumberAt(job, "/spec/completions"));
    if (!gang || pods < 1 || BeingDeleted(job)) continue;
    if (const Entry* other = FindGang(gang->job_id)) {
      if (other->pods.gang().attempt > gang->attempt) continue;
      gangs_.erase(JobName(other->pods.gang()));
    }
    gangs_.emplace(JobName(*gang), Entry{PodGang(*gang, pods, options_.patience)});
  }
}

Informer::Listener KubernetesLauncher::JobListener() {
  const auto see = [this](const Json& job, bool gone) {
    const std::string name = TextAt(job, "/metadata/name");
    gone |= BeingDeleted(job);
    if (gone) jobs_.erase(name);
    if (!gone) jobs_.insert(name);
    if (Entry* entry = FindJob(name)) {
      entry->pods.SeeJob(gone ? std::nullopt : std::optional(JobState::Of(job)));
    }
  };
  return {.on_list =
              [this, see](const std::vector<Json>& jobs) {
                const std::scoped_lock lock(mutex_);
                if (!std::exchange(adopted_, true)) Adopt(jobs);
                job_trouble_.clear();
                jobs_.clear();
                for (auto& [name, entry] : gangs_) entry.pods.SeeJob(std::nullopt);
                for (const Json& job : jobs) see(job, false);
              },
          .on_change =
              [this, see](const Json& job, bool gone) {
                const std::scoped_lock lock(mutex_);
                see(job, gone);
              },
          .on_trouble =
              [this](const absl::Status& status) {
                const std::scoped_lock lock(mutex_);
                job_trouble_ = status.message();
              }};
}

Informer::Listener KubernetesLauncher::PodListener() {
  return {.on_list =
              [this](const std::vector<Json>& pods) {
                std::map<std::string, std::vector<Json>> by_job;
                for (const Json& pod : pods) by_job[JobNameOfPod(pod)].push_back(pod);
                const std::scoped_lock lock(mutex_);
                pod_trouble_.clear();
                for (auto& [name, entry] : gangs_) entry.pods.SeePods(by_job[name], /*all=*/true);
              },
          .on_change =
              [this](const Json& pod, bool gone) {
                const std::scoped_lock lock(mutex_);
                Entry* entry = FindJob(JobNameOfPod(pod));
                if (entry != nullptr && gone) entry->pods.SeePodGone(pod);
                if (entry != nullptr && !gone) entry->pods.SeePods({pod}, /*all=*/false);
              },
          .on_trouble =
              [this](const absl::Status& status) {
                const std::scoped_lock lock(mutex_);
                pod_trouble_ = status.message();
              }};
}

absl::Status KubernetesLauncher::Start(const Gang& gang, const GangSettings& settings) {
  Json job = JobManifest(options_.blueprint, gang, settings);
  PodGang pods(gang, static_cast<int>(NumberAt(job, "/spec/completions")), options_.patience);
  const std::scoped_lock lock(mutex_);
  pods.Advance(Clock::now(), "");
  gangs_.emplace(JobName(gang), Entry{std::move(pods), std::move(job), settings.token});
  return absl::OkStatus();
}

void KubernetesLauncher::Send(const std::string& job_id, Signal signal) {
  const std::scoped_lock lock(mutex_);
  Entry* entry = FindGang(job_id);
  if (entry == nullptr) return;
  options_.relay(entry->pods.gang(), signal);
  if (signal == Signal::kSaveAndStop) entry->pods.Stop();
  if (signal == Signal::kKill) entry->pods.Kill();
}

std::vector<Gang> KubernetesLauncher::Running() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Gang> gangs;
  gangs.reserve(gangs_.size());
  for (const auto& [name, entry] : gangs_) gangs.push_back(entry.pods.gang());
  return gangs;
}

std::vector<GangExit> KubernetesLauncher::Exits() {
  const std::scoped_lock lock(mutex_);
  std::vector<GangExit> exits;
  for (auto& [name, entry] : gangs_) {
    entry.pods.Advance(Clock::now(), job_trouble_.empty() ? pod_trouble_ : job_trouble_);
    // A kubelet may keep to the long grace of a pod that the Job controller has deleted already.
    if (entry.pods.killing()) options_.relay(entry.pods.gang(), Signal::kKill);
    if (entry.pods.exit()) exits.push_back(*entry.pods.exit());
  }
  return exits;
}

void KubernetesLauncher::Forget(const std::string& job_id) {
  const std::scoped_lock lock(mutex_);
  if (const Entry* entry = FindGang(job_id)) gangs_.erase(JobName(entry->pods.gang()));
}

}  // namespace vtrain::server::kubernetes
