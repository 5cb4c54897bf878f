#pragma once

#include <deque>

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/models/video_autoencoder.h"
#include "worker/recipes/autoencoder/adversary.h"
#include "worker/recipes/scores/lpips_network.h"

namespace vtrain::recipes::autoencoder {

// Checks every shape that the job's clips can have against each network that will see it, and names
// the nearest that the model can take. `adversary` may be null.
absl::Status CheckShapes(const v1::JobSpec& spec, models::VideoAutoencoder::Compression compression,
                         const std::deque<scores::LpipsNetwork>& networks,
                         const Adversary* adversary);

}  // namespace vtrain::recipes::autoencoder
