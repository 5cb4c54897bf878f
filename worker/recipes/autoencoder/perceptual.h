#pragma once

#include <functional>
#include <string>

#include <absl/status/statusor.h>

#include "vtrain/v1/autoencoder.pb.h"
#include "worker/engine/recipe.h"
#include "worker/models/lpips/lpips.h"

namespace vtrain::recipes::autoencoder {

// Two of fp32 [N, H, W, 3] -> the N distances.
using FrameDistance = std::function<at::Tensor(const at::Tensor&, const at::Tensor&)>;

// The number of nearly equal pieces in which a network is given these frames.
int64_t CountPieces(int64_t frames, int64_t frame_pixels);

// The sum of the frames' distances. It is differentiated a piece at a time, so none of the
// network's activations outlive the call. Both: fp32 [B, T, H, W, 3].
at::Tensor PerceptualLoss(const FrameDistance& distance, const at::Tensor& video,
                          const at::Tensor& reconstruction);

// One of a spec's LPIPS networks, as a loss and as a score.
class Perceptual {
 public:
  Perceptual(models::Lpips::Network network, v1::LpipsNetwork source);

  // Such as "autoencoder.lpips.vgg".
  std::string key() const { return "autoencoder.lpips." + name_; }
  int64_t smallest_side() const { return lpips_.smallest_side(); }

  engine::FrozenModel Model();
  // Reads the weights, unless that needs a download.
  absl::Status CheckWeights();
  engine::Score Score() const;

  // With the network run in `type`.
  FrameDistance Distance(at::ScalarType type) const;
  // The mean of the frames' distances. Both: fp32 [B, T, H, W, 3].
  at::Tensor Mean(const at::Tensor& video, const at::Tensor& reconstruction) const;

 private:
  // The network's tensors, or its heads.
  absl::StatusOr<engine::NamedTensors> Read(bool heads, const engine::Recipe::Cancelled& cancelled);
  const std::string& SourceOf(bool heads) const {
    return heads && !source_.heads().empty() ? source_.heads() : source_.from();
  }

  std::string name_;
  v1::LpipsNetwork source_;
  models::Lpips lpips_;
};

}  // namespace vtrain::recipes::autoencoder
