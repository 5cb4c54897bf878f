#pragma once

#include <functional>

#include <ATen/ATen.h>

#include "worker/models/lpips/lpips.h"

namespace vtrain::recipes::autoencoder {

// Two of fp32 [N, H, W, 3] -> the N distances.
using FrameDistance = std::function<at::Tensor(const at::Tensor&, const at::Tensor&)>;

// With the network run in `type`. It must outlive the result.
FrameDistance LpipsDistance(const models::Lpips& network, at::ScalarType type);

// The sum of the frames' distances. It is differentiated a piece at a time, so none of the
// network's activations outlive the call. Both: fp32 [B, T, H, W, 3].
at::Tensor PerceptualLoss(const FrameDistance& distance, const at::Tensor& video,
                          const at::Tensor& reconstruction);

}  // namespace vtrain::recipes::autoencoder
