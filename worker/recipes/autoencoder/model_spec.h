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

// Names the nearest sizes that the model can take.
absl::Status CheckClip(const v1::Clip& clip, models::VideoAutoencoder::Compression compression);

}  // namespace vtrain::recipes::autoencoder
