#include "worker/nccl_checks.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <ifaddrs.h>
#include <net/if.h>

#include "common/status.h"
#include "common/text.h"

namespace vtrain::worker {
namespace {

// A list of prefixes. A leading '^' excludes them, and a '=' makes them whole names.
bool Selects(std::string_view wanted, const std::string& interface) {
  const bool excluded = absl::ConsumePrefix(&wanted, "^");
  const bool exact = absl::ConsumePrefix(&wanted, "=");
  const std::vector<std::string_view> names = absl::StrSplit(wanted, ',', absl::SkipEmpty());
  return excluded != std::ranges::any_of(names, [&](std::string_view name) {
           name = name.substr(0, name.find(':'));
           return exact ? interface == name : interface.starts_with(name);
         });
}

}  // namespace

NcclSetting NcclSetting::OfThisMachine() {
  std::set<std::string> names;
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) all = nullptr;
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    const int family = one->ifa_addr == nullptr ? AF_UNSPEC : one->ifa_addr->sa_family;
    if ((one->ifa_flags & IFF_UP) != 0 && (family == AF_INET || family == AF_INET6)) {
      names.insert(one->ifa_name);
    }
  }
  freeifaddrs(all);
  NcclSetting setting{Environment("NCCL_SOCKET_IFNAME"), {names.begin(), names.end()}};
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space("/dev/shm", error);
  if (!error && space.capacity > 0 && Environment("NCCL_SHM_DISABLE") != "1") {
    setting.shared_memory_bytes = static_cast<int64_t>(space.available);
  }
  return setting;
}

absl::Status NcclSetting::Check(int workers) const {
  const auto selected = [&](const std::string& name) { return Selects(wanted_interfaces, name); };
  if (!wanted_interfaces.empty() && std::ranges::none_of(interfaces, selected)) {
    return Refused("NCCL_SOCKET_IFNAME=", wanted_interfaces, " matches none of this machine's ",
                   "interfaces (", absl::StrJoin(interfaces, ", "), "); correct or unset it");
  }
  constexpr int64_t kContainerDefault = 64 << 20;
  if (workers > 1 && shared_memory_bytes >= 0 && shared_memory_bytes <= kContainerDefault) {
    return Refused("/dev/shm has only ", shared_memory_bytes >> 20, " MiB free, too little for ",
                   "NCCL; enlarge it (docker run --shm-size=1g), or set NCCL_SHM_DISABLE=1");
  }
  return absl::OkStatus();
}

}  // namespace vtrain::worker
