// Applies the rules that the .proto files state. Errors start with the key at fault.
#pragma once

#include <map>
#include <string>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

// Fills in defaults, and checks all that can be checked without files or models.
absl::StatusOr<v1::JobSpec> Resolve(v1::JobSpec spec);

// The same for a dataset that belongs to no job. It looks at each key by itself.
absl::StatusOr<v1::Data> ResolveDataset(v1::Data data);

// The files and folders that a resolved spec names, by key.
std::map<std::string, std::string> LocalPaths(const v1::JobSpec& spec);

// Refuses a change to a key that a resumed run depends on. Both specs are resolved.
absl::Status CheckResumable(const v1::JobSpec& before, const v1::JobSpec& now);

}  // namespace vtrain::spec
