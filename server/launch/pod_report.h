// How the ranks of a pod ended. The keeper leaves it as the container's termination message, so it
// is in the pod's status whether or not a coordinator is there to hear it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/launch/launcher.h"

namespace vtrain::server {

// More would not fit in a report.
inline constexpr int kMostWorkersInPod = 64;

// It shortens the ranks' last words until the kubelet would keep it whole.
std::string PodReport(const std::vector<GangExit::Rank>& ranks);
// None, if the text is no report.
std::vector<GangExit::Rank> ParsePodReport(std::string_view text);

}  // namespace vtrain::server
