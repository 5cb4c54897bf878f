#pragma once

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

// `data.clip`, with `eval.frames`. It is empty if held-out clips have no one shape.
v1::Clip HeldOutClip(const v1::JobSpec& spec);
// `data`, with that as its clip.
v1::Data HeldOutData(const v1::JobSpec& spec);

// The part of CheckCombinations that is about the `eval` section.
absl::Status CheckEval(const v1::JobSpec& spec);

}  // namespace vtrain::spec
