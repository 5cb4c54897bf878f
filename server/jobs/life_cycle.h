// The rules of a job's life, as pure functions.
#pragma once

#include <string>

#include <absl/status/status.h>

#include "server/launch/launcher.h"
#include "vtrain/v1/job.pb.h"

namespace vtrain::server {

// Updates the job's summary. A change of state that the life cycle lacks is refused.
absl::Status Apply(const v1::Event& event, v1::Job& job);

// The state that a running or cancelling job enters when its gang has exited. `reported_failure`
// is what the first rank to complain said, if any did; `interrupted` means that the coordinator
// stopped the gang for reasons of its own.
v1::StateChanged StateAfterExit(const v1::Job& job, const GangExit& exit,
                                const std::string& reported_failure, bool interrupted);

v1::StateChanged Entering(v1::JobState state, std::string_view message = "");

}  // namespace vtrain::server
