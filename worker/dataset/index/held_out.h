#pragma once

#include <absl/status/status.h>

#include "worker/dataset/index/job_survey.h"

namespace vtrain::dataset {

inline constexpr const char* kHeldOutReason = "it is held out for validation";

// Changes the roles of the training samples that are for validation. It fails if a split leaves
// one side empty.
absl::Status HoldOut(const v1::JobSpec& spec, JobSurvey& job);

}  // namespace vtrain::dataset
