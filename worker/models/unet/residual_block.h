#pragma once

#include <vector>

#include "worker/models/unet/layers.h"
#include "worker/nn/block.h"

namespace vtrain::models::unet {

// Norm, SiLU and convolution, twice, with the time's embedding added between them.
class ResidualBlock final : public nn::Block {
 public:
  // `kTime` is [B, time_width], after its SiLU, which all blocks share.
  enum Input { kFeatures, kTime };

  struct Names {
    const char *norm1, *conv1, *time, *norm2, *conv2, *shortcut;
  };
  static constexpr Names kDiffusers{"norm1", "conv1", "time_emb_proj",
                                    "norm2", "conv2", "conv_shortcut"};
  static constexpr Names kLdm{"in_layers.0",  "in_layers.2",  "emb_layers.1",
                              "out_layers.0", "out_layers.3", "skip_connection"};

  // DisCo has one convolution over frames before the shortcut joins; DynamiCrafter four after it.
  enum class Temporal { kNone, kDisco, kDynamiCrafter };

  struct Options {
    Names names;
    int64_t time_width;
    GroupNorm::Options norm;
    double dropout = 0;
    Temporal temporal = Temporal::kNone;
    bool starts_as_shortcut = false;
  };
  ResidualBlock(int64_t in, int64_t out, const Options& options);

 private:
  struct TemporalLayer {
    GroupNorm* norm;
    double dropout;
    TemporalConv* conv;
  };

  nn::Tensors Forward(const nn::Tensors& inputs) const override;
  at::Tensor AddTemporal(const at::Tensor& x) const;

  Options options_;
  GroupNorm& norm1_;
  nn::Conv& conv1_;
  nn::Linear& time_;
  GroupNorm& norm2_;
  nn::Conv& conv2_;
  nn::Conv* shortcut_;
  std::vector<TemporalLayer> temporal_;
};

}  // namespace vtrain::models::unet
