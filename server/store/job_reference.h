#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "server/store/job_store.h"

namespace vtrain::server {

// The id of the job that `user` means by an id, a name, or the start of either. The rules are in
// job_service.proto.
absl::StatusOr<std::string> ResolveReference(const JobStore& store, const std::string& reference,
                                             const std::string& user);

}  // namespace vtrain::server
