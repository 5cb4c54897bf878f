#pragma once

#include <deque>
#include <string>

#include <absl/status/statusor.h>

#include "vtrain/v1/autoencoder.pb.h"
#include "worker/engine/recipe.h"
#include "worker/media/frame_size.h"
#include "worker/models/lpips/lpips.h"

namespace vtrain::recipes::scores {

// One of a spec's LPIPS networks. Errors start with its key.
class LpipsNetwork {
 public:
  // `section` is the key of the v1::Lpips.
  LpipsNetwork(const std::string& section, models::Lpips::Network network, v1::LpipsNetwork source);

  const models::Lpips& network() const { return lpips_; }
  absl::Status CheckFits(media::FrameSize size) const;

  engine::FrozenModel Model();
  // Reads the weights, unless that needs a download.
  absl::Status CheckWeights();
  engine::Score Score() const;

  // The mean of the frames' distances. Both: fp32 [B, T, H, W, 3] in [-1, 1].
  at::Tensor Mean(const at::Tensor& video, const at::Tensor& other) const;

 private:
  // The network's tensors, or its heads.
  absl::StatusOr<engine::NamedTensors> Read(bool heads, const engine::Recipe::Cancelled& cancelled);
  const std::string& SourceOf(bool heads) const {
    return heads && !source_.heads().empty() ? source_.heads() : source_.from();
  }

  std::string name_;
  std::string key_;
  v1::LpipsNetwork source_;
  models::Lpips lpips_;
};

// The VGG comes first.
std::deque<LpipsNetwork> LpipsNetworksOf(const std::string& section, const v1::Lpips& lpips);

}  // namespace vtrain::recipes::scores
