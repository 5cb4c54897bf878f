// diffusers' ControlNetModel, also with DisCo's latent embedder and temporal layers.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/random_key.h"
#include "worker/models/unet/sd_unet.h"

namespace vtrain::models::unet {

class ControlNet final : public SdTrunk {
 public:
  explicit ControlNet(const ControlNetConfig& config);

  // One for each of the UNet's skip connections, then one for its middle, times `scale`. They are
  // added to `others`, if another ControlNet has given some. The hint is [B, 1 or T, h, w, C]: a
  // latent, or else a picture, which each embedding width after the first halves.
  nn::Tensors Residuals(const SdInputs& inputs, const at::Tensor& hint, double scale = 1,
                        const nn::Tensors& others = {}) const;

  // All its weights at the start of training. The trunk's are copies of the UNet's, and a latent
  // embedder's of its first convolution. The rest are new, as are temporal layers that the UNet
  // lacks. Throws std::invalid_argument if the UNet does not fit.
  std::map<std::string, at::Tensor> InitialWeights(const std::map<std::string, at::Tensor>& unet,
                                                   RandomKey key);

 private:
  at::Tensor Embed(const at::Tensor& hint, const at::Tensor& latent) const;

  ControlNetConfig config_;
  std::vector<const nn::Conv*> embedder_, outputs_;
};

}  // namespace vtrain::models::unet
