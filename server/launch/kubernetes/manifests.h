// The objects that stand for an attempt: an Indexed Job, and a Secret that it owns.
#pragma once

#include <optional>
#include <string>

#include "server/launch/kubernetes/api_client.h"
#include "server/launch/launcher.h"

namespace vtrain::server::kubernetes {

inline constexpr const char* kWorkerContainer = "worker";

// What the operator has said about every attempt.
struct Blueprint {
  std::string coordinator_name;     // Tells this coordinator's Jobs from those of others.
  std::string coordinator_address;  // What workers call.
  std::string authority;            // The PEM text by which they trust it; empty for no TLS.
  // A batch/v1 Job with a container named "worker", whose cpu and memory are those of one worker.
  Json job_template;
  int pod_workers = 1;       // The most that one pod runs.
  std::string gpu_resource;  // Empty to train on CPUs.
};

// Refuses a template that lacks what is needed, or that sets what would be overwritten.
absl::Status CheckTemplate(const Json& job_template, const std::string& gpu_resource);

// A Job's pods are alike, so this divides `workers`.
int WorkersPerPod(int workers, int most);

std::string JobName(const Gang& gang);
std::string LabelSelector(const std::string& coordinator_name);
Json JobManifest(const Blueprint& blueprint, const Gang& gang, const GangSettings& settings);
Json SecretManifest(const Blueprint& blueprint, const Gang& gang, const std::string& token,
                    const std::string& job_uid);

// The gang for which JobManifest made a Job.
std::optional<Gang> GangOf(const Json& job);
// The name of the Job of one of its pods.
std::string JobNameOfPod(const Json& pod);

}  // namespace vtrain::server::kubernetes
