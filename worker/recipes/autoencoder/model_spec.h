// From a spec's `model` to an autoencoder. Errors start with the key at fault.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/models/video_autoencoder.h"

namespace vtrain::recipes::autoencoder {

// Sets the spec's architecture and its whole config, taking them from `resumed` where that names
// the same `from`.
absl::StatusOr<std::unique_ptr<models::VideoAutoencoder>> BuildModel(v1::Model& spec,
                                                                     const v1::Model* resumed);

// Checks every shape that the job's clips can have, and names the nearest that the model can take.
absl::Status CheckShapes(const v1::JobSpec& spec,
                         models::VideoAutoencoder::Compression compression);

}  // namespace vtrain::recipes::autoencoder
