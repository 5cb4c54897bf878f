// A fixture that runs a test on each architecture, at a tiny size and with four latent channels.
#pragma once

#include <memory>
#include <ostream>
#include <utility>

#include <gtest/gtest.h>

#include "worker/models/registry.h"

namespace vtrain::models {

struct Case {
  const char* architecture;
  const char* config;
};

inline void PrintTo(const Case& one, std::ostream* out) { *out << one.architecture; }

class Architecture : public testing::TestWithParam<Case> {
 protected:
  static std::unique_ptr<VideoAutoencoder> Create(const nlohmann::json& config) {
    return AutoencoderNamed(GetParam().architecture).create(config);
  }

  at::Tensor Video(int64_t frames) const {
    const int64_t side = model->compression().space;
    at::manual_seed(1);
    return at::randn({2, frames, 2 * side, 3 * side, 3}).tanh();
  }
  int64_t ClipFrames() const { return model->compression().shortest + model->compression().time; }

  // With noise, as in training: a new model's means are nearly constant, and the norms of its
  // decoder would magnify their rounding.
  at::Tensor Reconstruct(const at::Tensor& video) const {
    const at::Tensor encoded = model->Encode(video);
    if (!model->variational()) return model->Decode(encoded);
    const at::Tensor mean = encoded.chunk(2, -1)[0];
    at::manual_seed(2);
    return model->Decode(mean + at::randn(mean.sizes()).to(mean.options()));
  }

  // The reconstruction, and all gradients in one vector.
  std::pair<at::Tensor, at::Tensor> Differentiate(const at::Tensor& video, at::Device device,
                                                  at::ScalarType type) const {
    nn::Tensors parameters;
    for (const nn::NamedParameter& named : model->Parameters()) {
      named.parameter->value =
          nn::InitialValue(named, RandomKey(1)).to(device, type).requires_grad_();
      parameters.push_back(named.parameter->value);
    }
    const at::Tensor decoded = Reconstruct(video.to(device, type));
    // Scaled, as a loss in fp16 is.
    const at::Tensor loss = 100 * (decoded.to(at::kFloat) - video.to(device)).square().mean();
    loss.backward();
    nn::Tensors gradients;
    for (const at::Tensor& parameter : parameters) {
      if (parameter.grad().defined()) gradients.push_back(parameter.grad().flatten());
    }
    return {decoded, at::cat(gradients)};
  }

  const std::unique_ptr<VideoAutoencoder> model = Create(nlohmann::json::parse(GetParam().config));
};

inline auto TinyArchitectures() {
  return testing::Values(Case{"dc_ae", R"({"latent_channels": 4, "width_list": [8, 16, 32],
            "block_type": ["ResBlock", "ResBlock", "EViTS5_GLU"], "encoder_depth_list": [1, 1, 1],
            "decoder_depth_list": [1, 1, 1], "temporal_downsample": [true, true]})"},
                         Case{"hunyuan",
                              R"({"latent_channels": 4, "block_out_channels": [8, 8, 16],
            "layers_per_block": 1, "norm_num_groups": 2, "spatial_compression_ratio": 4})"},
                         Case{"sd_vae", R"({"block_out_channels": [8, 8, 16], "layers_per_block": 1,
            "norm_num_groups": 2})"},
                         Case{"wan", R"({"z_dim": 4, "base_dim": 8, "num_res_blocks": 1})"},
                         Case{"wf_vae", R"({"latent_dim": 4, "base_channels": 8,
            "encoder_energy_flow_hidden_size": 8, "decoder_energy_flow_hidden_size": 8,
            "norm_type": "aelayernorm", "t_interpolation": "trilinear"})"});
}

}  // namespace vtrain::models
