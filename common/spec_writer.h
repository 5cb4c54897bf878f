#pragma once

#include <string>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

// YAML that Load, and any other YAML reader, reads back to the same values.
std::string ToYaml(const v1::JobSpec& spec);

}  // namespace vtrain::spec
