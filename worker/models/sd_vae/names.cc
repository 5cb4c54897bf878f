#include "worker/models/sd_vae/names.h"

#include <string>
#include <string_view>
#include <vector>

namespace vtrain::models::sd_vae {
namespace {

using nn::Indexed;

struct Spellings {
  std::string own, ldm, old;
  bool is_projection = false;  // Linear in diffusers, and a 1x1 convolution in LDM.
};

void AddResidual(const std::string& own, const std::string& ldm, std::vector<Spellings>& layers) {
  for (const char* same : {".norm1", ".conv1", ".norm2", ".conv2"}) {
    layers.push_back({own + same, ldm + same});
  }
  layers.push_back({own + ".conv_shortcut", ldm + ".nin_shortcut"});
}

void AddMiddleAndEnd(const std::string& coder, std::vector<Spellings>& layers) {
  AddResidual(coder + ".mid_block.resnets.0", coder + ".mid.block_1", layers);
  AddResidual(coder + ".mid_block.resnets.1", coder + ".mid.block_2", layers);
  const std::string own = coder + ".mid_block.attentions.0.", ldm = coder + ".mid.attn_1.";
  layers.insert(layers.end(), {{own + "group_norm", ldm + "norm"},
                               {own + "to_q", ldm + "q", own + "query", true},
                               {own + "to_k", ldm + "k", own + "key", true},
                               {own + "to_v", ldm + "v", own + "value", true},
                               {own + "to_out.0", ldm + "proj_out", own + "proj_attn", true},
                               {coder + ".conv_norm_out", coder + ".norm_out"}});
}

// Those whose names differ.
std::vector<Spellings> Layers(const VaeConfig& config) {
  std::vector<Spellings> layers;
  AddMiddleAndEnd("encoder", layers);
  AddMiddleAndEnd("decoder", layers);
  for (size_t level = 0; level < config.levels(); ++level) {
    const std::string down = Indexed("encoder.down_blocks", level);
    const std::string up = Indexed("decoder.up_blocks", level);
    const std::string ldm_down = Indexed("encoder.down", level);
    // LDM counts the decoder's levels from the image too.
    const std::string ldm_up = Indexed("decoder.up", config.levels() - 1 - level);
    for (int64_t i = 0; i <= config.layers_per_block; ++i) {
      AddResidual(Indexed(down + ".resnets", i), Indexed(ldm_down + ".block", i), layers);
      AddResidual(Indexed(up + ".resnets", i), Indexed(ldm_up + ".block", i), layers);
    }
    layers.push_back({down + ".downsamplers.0.conv", ldm_down + ".downsample.conv"});
    layers.push_back({up + ".upsamplers.0.conv", ldm_up + ".upsample.conv"});
  }
  return layers;
}

// Returns the renamed tensor, if there is one. A tensor under both names stays under both, for the
// strict check to name.
at::Tensor* Rename(NamedTensors& tensors, const std::string& from, const std::string& to) {
  if (!tensors.contains(from) || tensors.contains(to)) return nullptr;
  return &(tensors[to] = tensors.extract(from).mapped());
}

NamedTensors FirstStage(const NamedTensors& all) {
  constexpr std::string_view kPrefix = "first_stage_model.";
  NamedTensors stage;
  for (const auto& [name, tensor] : all) {
    if (name.starts_with(kPrefix)) stage[name.substr(kPrefix.size())] = tensor;
  }
  return stage.empty() ? all : stage;
}

}  // namespace

NamedTensors ToOwnNames(const VaeConfig& config, const NamedTensors& published) {
  NamedTensors tensors = FirstStage(published);
  std::erase_if(tensors, [](const auto& entry) {
    return entry.first.starts_with("loss.") || entry.first == "model_ema.decay" ||
           entry.first == "model_ema.num_updates";
  });
  for (const Spellings& layer : Layers(config)) {
    for (const std::string& other : {layer.ldm, layer.old}) {
      if (other.empty()) continue;
      Rename(tensors, other + ".bias", layer.own + ".bias");
      at::Tensor* weight = Rename(tensors, other + ".weight", layer.own + ".weight");
      if (weight != nullptr && layer.is_projection && weight->dim() == 4) {
        *weight = weight->squeeze({2, 3});
      }
    }
  }
  return tensors;
}

NamedTensors ToOlderNames(const VaeConfig& config, const NamedTensors& own) {
  NamedTensors tensors = own;
  for (const Spellings& layer : Layers(config)) {
    if (layer.old.empty()) continue;
    for (const char* end : {".weight", ".bias"}) Rename(tensors, layer.own + end, layer.old + end);
  }
  return tensors;
}

NamedTensors ToLdmNames(const VaeConfig& config, const NamedTensors& own) {
  NamedTensors tensors = own;
  for (const Spellings& layer : Layers(config)) {
    Rename(tensors, layer.own + ".bias", layer.ldm + ".bias");
    at::Tensor* weight = Rename(tensors, layer.own + ".weight", layer.ldm + ".weight");
    if (weight != nullptr && layer.is_projection) *weight = weight->unsqueeze(2).unsqueeze(3);
  }
  return tensors;
}

}  // namespace vtrain::models::sd_vae
