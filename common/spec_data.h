#pragma once

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

inline bool HasValidation(const v1::Data& data) {
  return !data.validation().empty() || data.validation_split() > 0;
}

// The part of CheckCombinations that is about the `data` section.
absl::Status CheckData(const v1::JobSpec& spec);

}  // namespace vtrain::spec
