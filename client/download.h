#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/job_client.h"

namespace vtrain::client {

struct Downloaded {
  std::filesystem::path path;
  std::vector<v1::Artifact> files;
};

// Copies a file or folder of the job's run folder, as `cp -r` would: into `destination` if that is
// a folder, and otherwise to that name. The whole run folder is ".", and its copy is named `run`.
//
// The copy appears whole or not at all, and replaces nothing. The server has no say in its name,
// and cannot have anything written outside it.
absl::StatusOr<Downloaded> Download(const JobClient& client, const std::string& id,
                                    const std::string& path,
                                    const std::filesystem::path& destination,
                                    const StreamOptions& options = {});

}  // namespace vtrain::client
