// Follows a job to its end, for `run`, `watch` and `wait`.
#pragma once

#include "client/vtctl/commands.h"

namespace vtrain::vtctl {

// Shows the job's events, and returns OK only if it succeeds.
absl::Status Follow(const Arguments& arguments, const client::JobClient& client, const v1::Job& job,
                    bool reconnect);

// Says on standard error when the server is lost, and when it is back.
client::StreamOptions AnnouncedReconnection();

}  // namespace vtrain::vtctl
