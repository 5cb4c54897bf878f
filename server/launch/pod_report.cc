#include "server/launch/pod_report.h"

#include <nlohmann/json.hpp>

#include "common/text.h"
#include "common/worker_exit.h"

namespace vtrain::server {

using Json = nlohmann::json;

std::string PodReport(const std::vector<GangExit::Rank>& ranks) {
  // The kubelet keeps 4 KiB for a container, and 12 KiB for all of a pod's.
  constexpr size_t kLongestReport = 3000;
  for (size_t room = 2000;; room /= 2) {
    Json rows = Json::array();
    bool crash_told = false, mistake_told = false, warned = false;
    for (const GangExit::Rank& rank : ranks) {
      // Only the first of each kind can be taken for the cause.
      bool& told = rank.status.Is(worker_exit::kBadJob) ? mistake_told : crash_told;
      const bool tell = !rank.status.Is(worker_exit::kDone) && !std::exchange(told, true);
      const bool warn = !rank.nccl_warnings.empty() && !std::exchange(warned, true);
      rows.push_back({rank.rank, rank.status.code, rank.status.signal, rank.out_of_memory,
                      ValidUtf8(rank.last_output.substr(0, tell ? room : 0)),
                      ValidUtf8(rank.nccl_warnings.substr(0, warn ? room : 0))});
    }
    const Json columns = {"rank",          "code",        "signal",
                          "out_of_memory", "last_output", "nccl_warnings"};
    std::string report = Json{{"columns", columns}, {"ranks", rows}}.dump();
    if (report.size() <= kLongestReport || room == 0) return report;
  }
}

std::vector<GangExit::Rank> ParsePodReport(std::string_view text) try {
  std::vector<GangExit::Rank> ranks;
  const Json report = Json::parse(text);
  for (const Json& row : report.at("ranks")) {
    ranks.push_back({row.at(0).get<int>(),
                     {row.at(1).get<int>(), row.at(2).get<int>()},
                     row.at(4).get<std::string>(),
                     row.at(3).get<bool>(),
                     row.size() > 5 ? row.at(5).get<std::string>() : ""});
  }
  return ranks;
} catch (const Json::exception&) {
  return {};
}

}  // namespace vtrain::server
