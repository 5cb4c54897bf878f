#pragma once

#include <absl/status/statusor.h>

#include "worker/checkpoint/tensor_match.h"
#include "worker/models/video_autoencoder.h"

namespace vtrain::recipes::autoencoder {

// Finds a model's tensors by their names among all that a trainer saved, and cuts their prefix. An
// EMA is laid over the live weights, as it may hold only those that were trained. If nothing
// matches, the result is everything. Two entries that match equally well are an error.
absl::StatusOr<checkpoint::NamedTensors> FindEntry(const checkpoint::NamedTensors& all,
                                                   const models::VideoAutoencoder& model,
                                                   const checkpoint::NamedShapes& shapes);

}  // namespace vtrain::recipes::autoencoder
