// Parameter-free ways to trade positions for channels. Tensors are [B, T, H, W, C].
#pragma once

#include <ATen/ATen.h>

#include "worker/kernels/conv_geometry.h"

namespace vtrain::nn {

// Folds each block of `factors` positions into channel ((c * fT + t) * fH + h) * fW + w.
at::Tensor SpaceToChannels(const at::Tensor& x, const kernels::Triple& factors);
at::Tensor ChannelsToSpace(const at::Tensor& x, const kernels::Triple& factors);

// SpaceToChannels, then the mean of each run of channels.
at::Tensor AverageDown(const at::Tensor& x, const kernels::Triple& factors, int64_t channels);
// Repeats each channel, then ChannelsToSpace.
at::Tensor DuplicateUp(const at::Tensor& x, const kernels::Triple& factors, int64_t channels);

// Doubles one axis, by repeating its positions or by linear interpolation between their centres.
// Unlike ATen's on a GPU, the interpolation has a deterministic gradient.
at::Tensor RepeatTwice(const at::Tensor& x, int64_t dim);
at::Tensor InterpolateTwice(const at::Tensor& x, int64_t dim);

}  // namespace vtrain::nn
