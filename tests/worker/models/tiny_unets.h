#pragma once

#include <string>
#include <vector>

#include <torch/csrc/autograd/autograd.h>

#include "worker/models/unet/controlnet.h"
#include "worker/models/unet/dynamicrafter.h"
#include "worker/models/unet/resampler.h"

namespace vtrain::models::unet {

inline SdUnetConfig TinySdConfig(bool temporal) {
  return {.trunk = {.block_out_channels = {8, 16},
                    .down_attends = {true, false},
                    .layers_per_block = 1,
                    .heads = 2,
                    .cross_attention_dim = 6,
                    .norm_num_groups = 2,
                    .temporal = temporal},
          .up_attends = {false, true}};
}

inline DynamiCrafterConfig TinyVideoConfig() {
  return {.in_channels = 4,
          .model_channels = 32,
          .channel_mult = {1, 2},
          .attention_resolutions = {1},
          .num_res_blocks = 1,
          .num_head_channels = 8,
          .context_dim = 6};
}

// Unlike an initial value, it is never zero, which would hide all that comes before it.
inline at::Tensor RandomValue(const nn::NamedParameter& named) {
  nn::Parameter spread = *named.parameter;
  if (spread.spread == 0) spread.spread = 0.1;
  return nn::InitialValue({named.name, &spread, nullptr}, RandomKey(1));
}

// The networks of "disco", "disco_temporal" or "show_how_to", joined as those models join them.
class TinyUnets : public nn::Module {
 public:
  explicit TinyUnets(const std::string& name) {
    if (name == "show_how_to") {
      resampler_ = &Add<Resampler>("resampler", ResamplerConfig{8, 2, 4, 3, 2, 2, 6, 6, 2});
      video_ = &Add<DynamiCrafterUnet>("unet", TinyVideoConfig());
    } else {
      const SdUnetConfig config = TinySdConfig(name == "disco_temporal");
      pose_ = &Add<ControlNet>("pose", ControlNetConfig{config.trunk, false, 3, {4, 6}});
      background_ = &Add<ControlNet>("background", ControlNetConfig{config.trunk, true});
      unet_ = &Add<SdUnet>("unet", config);
    }
    SetTraining(false);
  }

  // The inputs are always the same, and leave the default generator alone.
  at::Tensor Predict(const at::TensorOptions& options = {}) const {
    const auto input = [&](at::IntArrayRef shape) {
      return at::arange(c10::multiply_integers(shape)).square().sin().view(shape).to(options);
    };
    const at::Tensor latent = input({2, 3, 4, 5, 4});
    const at::Tensor timesteps = at::tensor({900.F, 20.F}).to(options.device());
    if (video_ != nullptr) {
      const at::Tensor image = (*resampler_)(input({2, 5, 6})).unsqueeze(1);
      return video_->Predict({latent, timesteps, input({2, 3, 7, 6}), image});
    }
    const SdInputs inputs{latent, timesteps, input({2, 1, 7, 6})};
    const nn::Tensors pose = pose_->Residuals(inputs, input({2, 3, 8, 10, 3}));
    return unet_->Predict(inputs, background_->Residuals(inputs, input({2, 1, 4, 5, 4}), 1, pose));
  }

  // On random weights: the prediction, and then the gradient of each parameter that is not frozen.
  nn::Tensors Differentiate(const at::TensorOptions& options = {}) {
    nn::Tensors trained;
    for (const nn::NamedParameter& named : Parameters()) {
      named.parameter->value = RandomValue(named).to(options).requires_grad_();
      if (!named.parameter->frozen) trained.push_back(named.parameter->value);
    }
    const at::Tensor prediction = Predict(options);
    nn::Tensors all = torch::autograd::grad({prediction.square().sum()}, trained);
    all.insert(all.begin(), prediction.detach());
    return all;
  }

 private:
  const Resampler* resampler_ = nullptr;
  const DynamiCrafterUnet* video_ = nullptr;
  const ControlNet *pose_ = nullptr, *background_ = nullptr;
  const SdUnet* unet_ = nullptr;
};

inline std::vector<std::string> TinyUnetNames() {
  return {"disco", "disco_temporal", "show_how_to"};
}

inline at::Tensor Joined(nn::Tensors tensors) {
  for (at::Tensor& tensor : tensors) tensor = tensor.flatten();
  return at::cat(tensors);
}

}  // namespace vtrain::models::unet
