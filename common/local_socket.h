#pragma once

#include <fcntl.h>

#include <filesystem>
#include <string>

#include <absl/strings/str_cat.h>

namespace vtrain {

// The environment variable that holds an attempt's token. Others can read a command line.
inline constexpr const char* kWorkerTokenVariable = "VT_WORKER_TOKEN";
// The one that holds the PEM certificates by which a worker trusts a coordinator that uses TLS.
inline constexpr const char* kAuthorityVariable = "VT_COORDINATOR_CA";

// The address at which gRPC reaches the Unix socket at `path`. Such an address is short, and is
// read as a URI, so it goes through a descriptor of the folder, which stays open for good.
inline std::string LocalSocketAddress(const std::filesystem::path& path) {
  return absl::StrCat("unix:/proc/self/fd/", open(path.parent_path().c_str(), O_PATH | O_CLOEXEC),
                      "/", path.filename().string());
}

}  // namespace vtrain
