// What the launcher reads from Jobs and pods.
#pragma once

#include <string>
#include <vector>

#include "server/launch/kubernetes/api_client.h"
#include "server/launch/launcher.h"

namespace vtrain::server::kubernetes {

struct JobState {
  std::string uid;
  bool suspended = false;  // As by Kueue, until it admits the Job.
  bool complete = false;
  std::string failure;

  static JobState Of(const Json& job);
};

struct PodState {
  std::string name, node;
  int index = 0;
  bool started = false;
  bool ended = false;
  bool settled = false;  // It has its last phase, which may come some seconds after its end.
  bool deleted = false;  // It is terminating, or gone.
  bool gone = false;
  bool lacks_secret = false;
  // These three are in plain words, and name the pod.
  std::string hindrance;   // Why it has not started.
  std::string disruption;  // Why the cluster is ending it, through no fault of the job.
  std::string rejection;   // Why the kubelet ended or refused it, if the job may be at fault.
  bool explained = false;  // One of those two is the cluster's own account, and no guess.
  // In the order in which they exited. If the keeper left no report, the pod's first rank stands
  // for the container.
  std::vector<GangExit::Rank> ranks;

  static PodState Of(const Json& pod, int pod_workers);

  bool live() const { return !ended && !gone; }
  // The first rank that did not finish the job, or null.
  const GangExit::Rank* FirstUnfinished() const;
};

}  // namespace vtrain::server::kubernetes
