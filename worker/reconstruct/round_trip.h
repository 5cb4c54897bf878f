#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include <ATen/ATen.h>
#include <absl/status/status.h>

#include "worker/models/frame_queue.h"
#include "worker/models/streaming.h"

namespace vtrain::reconstruct {

// Streams a clip of any size and length through an autoencoder, by the posterior's mean. It repeats
// the last row, column and frame as far as the model needs, and cuts them off again.
class RoundTrip {
 public:
  // Gets each frame in turn with its reconstruction: [H, W, 3] floats in [0, 1], on the device.
  using Sink = std::function<absl::Status(const at::Tensor& original, const at::Tensor& decoded)>;

  // Throws as models::NewEncoder does. `options` are those of the model's parameters.
  RoundTrip(const models::VideoAutoencoder& model, const models::Tiling& tiling,
            const at::TensorOptions& options, Sink sink);

  // pixels: [H, W, 3] bytes.
  absl::Status Push(const at::Tensor& pixels);
  absl::Status Finish();

  // Channels, frames, height and width, so far.
  const std::vector<int64_t>& latent_shape() const { return latent_shape_; }

 private:
  absl::Status Decode(const at::Tensor& encoded);
  absl::Status Deliver(const at::Tensor& decoded);

  const models::VideoAutoencoder& model_;
  at::TensorOptions options_;
  Sink sink_;
  std::unique_ptr<models::Stream> encoder_, decoder_;
  models::FrameQueue originals_;  // Whose reconstructions are still to come.
  at::Tensor last_input_;
  int64_t frames_ = 0;
  std::vector<int64_t> latent_shape_{0, 0, 0, 0};
};

}  // namespace vtrain::reconstruct
