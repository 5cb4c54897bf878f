#pragma once

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

// Refuses keys of a resolved `autoencoder` section that contradict each other or have no effect.
absl::Status CheckAutoencoder(const v1::JobSpec& spec);

}  // namespace vtrain::spec
