#pragma once

#include <map>
#include <string>
#include <vector>

#include <ATen/ATen.h>

#include "worker/models/qwen_layers.h"
#include "worker/models/qwen_vision/config.h"
#include "worker/nn/layers.h"

namespace vtrain::models::qwen_vision {

class Layer;

// transformers' Qwen2_5_VisionTransformerPretrainedModel, with what its processor does after
// resizing.
class Tower : public nn::Module {
 public:
  explicit Tower(Config config);

  const Config& config() const { return config_; }

  // uint8 RGB [T, H, W, 3] -> [ceil(T / temporal_patch_size), H / grid, W / grid, out_hidden_size],
  // of the parameters' type. The last frame is repeated to fill its patch.
  at::Tensor operator()(const at::Tensor& pixels) const;

 private:
  at::Tensor Patches(const at::Tensor& pixels) const;

  Config config_;
  nn::Parameter& patch_embedding_;
  std::vector<Layer*> layers_;
  qwen::RmsNorm& merger_norm_;
  nn::Linear &merger_in_, &merger_out_;
};

// The tower's tensors from a file of its own, a Qwen2.5-VL's or Lance's. It copies none.
std::map<std::string, at::Tensor> Import(const std::map<std::string, at::Tensor>& published);

}  // namespace vtrain::models::qwen_vision
