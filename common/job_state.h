#pragma once

#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "vtrain/v1/job.pb.h"

namespace vtrain {

inline bool IsFinal(v1::JobState state) {
  return state == v1::JOB_STATE_SUCCEEDED || state == v1::JOB_STATE_FAILED ||
         state == v1::JOB_STATE_CANCELLED;
}

inline bool HasWorkers(v1::JobState state) {
  return state == v1::JOB_STATE_RUNNING || state == v1::JOB_STATE_CANCELLING ||
         state == v1::JOB_STATE_PAUSING;
}

// "queued", "running", ...
inline std::string StateName(v1::JobState state) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::JobState_Name(state), "JOB_STATE_"));
}

}  // namespace vtrain
