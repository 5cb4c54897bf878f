#pragma once

#include <absl/status/status.h>

#include "server/store/database.h"

namespace vtrain::server {

// Brings an empty or older database to the present version, a whole version at a time. One from a
// newer vtrain is refused, and left as it is.
absl::Status Migrate(Database& database);

}  // namespace vtrain::server
