#pragma once

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/models/video_autoencoder.h"

namespace vtrain::recipes::autoencoder {

// Checks every shape that the job's clips can have, and names the nearest that the model can take.
absl::Status CheckShapes(const v1::JobSpec& spec,
                         models::VideoAutoencoder::Compression compression);

}  // namespace vtrain::recipes::autoencoder
