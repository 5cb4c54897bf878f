// Reads a job spec from YAML or JSON.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

struct LoadedSpec {
  v1::JobSpec spec;
  // Where each key was written, such as "job.yaml:12". The key "" is the file.
  std::map<std::string, std::string> origins;

  // Puts the origin before an error whose message starts with a key.
  absl::Status Locate(const absl::Status& error) const;
};

// Applies `overrides`, each "a.b=c", and makes paths absolute. It fills in no defaults.
absl::StatusOr<LoadedSpec> Load(const std::filesystem::path& file,
                                const std::vector<std::string>& overrides = {});

}  // namespace vtrain::spec
