// Drives the networks of worker/models/unet. In the working folder, it reads `config`, which is
// JSON with a network's config under each of the prefixes `unet`, `pose`, `background` (two
// ControlNets), `video` and `resampler` that it should build. It prints their configs and shapes.
//   unet_probe describe: no more than that.
//   unet_probe initial: writes the initial weights to `result` (safetensors).
//   unet_probe copy: the ControlNets' initial weights, from the UNet's in `weights`.
//   unet_probe run: reads `weights` and `inputs`; writes the prediction and the gradients.
#include <fstream>
#include <iostream>

#include <absl/log/check.h>

#include "tests/support/must.h"
#include "worker/checkpoint/safetensors.h"
#include "worker/models/unet/controlnet.h"
#include "worker/models/unet/dynamicrafter.h"
#include "worker/models/unet/resampler.h"

namespace vtrain::models::unet {
namespace {

using NamedTensors = std::map<std::string, at::Tensor>;

struct Networks : nn::Module {
  explicit Networks(const nlohmann::json& given) {
    unet = Build<SdUnet, SdUnetConfig>(given, "unet");
    for (const char* name : {"pose", "background"}) {
      if (auto* net = Build<ControlNet, ControlNetConfig>(given, name)) controls[name] = net;
    }
    video = Build<DynamiCrafterUnet, DynamiCrafterConfig>(given, "video");
    resampler = Build<Resampler, ResamplerConfig>(given, "resampler");
    SetTraining(false);
  }

  template <typename Network, typename Config>
  Network* Build(const nlohmann::json& given, const char* name) {
    if (!given.contains(name)) return nullptr;
    const Config config = Config::FromJson(given[name]);
    configs[name] = config.ToJson();
    return &Add<Network>(name, config);
  }

  at::Tensor Predict(NamedTensors inputs) const {
    if (resampler != nullptr) return (*resampler)(inputs["image"]);
    if (video != nullptr) {
      return video->Predict({inputs["latent"], inputs["timesteps"], inputs["text"], inputs["image"],
                             inputs["frame_strides"]});
    }
    const SdInputs shared{inputs["latent"], inputs["timesteps"], inputs["context"]};
    nn::Tensors residuals;
    for (const auto& [name, net] : controls) {
      residuals = net->Residuals(shared, inputs[name], name == "pose" ? 0.75 : 1.5, residuals);
    }
    return unet->Predict(shared, residuals);
  }

  nlohmann::json configs;
  SdUnet* unet;
  std::map<std::string, ControlNet*> controls;
  DynamiCrafterUnet* video;
  Resampler* resampler;
};

// The loss is the prediction's mean square.
NamedTensors Run(Networks& networks) {
  NamedTensors weights = test::Must(checkpoint::ReadSafetensors("weights"));
  NamedTensors inputs = test::Must(checkpoint::ReadSafetensors("inputs")), leaves;
  for (const nn::NamedParameter& named : networks.Parameters()) {
    leaves[named.name] = named.parameter->value = weights.at(named.name).clone().requires_grad_();
  }
  for (auto& [name, input] : inputs) {
    if (input.dim() > 1) leaves[name] = input = input.clone().requires_grad_();
  }
  const at::Tensor prediction = networks.Predict(inputs);
  prediction.square().mean().backward();
  NamedTensors result{{"prediction", prediction}};
  for (const auto& [name, leaf] : leaves) {
    result["gradient/" + name] = leaf.grad().defined() ? leaf.grad() : at::zeros_like(leaf);
  }
  return result;
}

NamedTensors Result(Networks& networks, const std::string& verb) {
  if (verb == "run") return Run(networks);
  NamedTensors weights;
  if (verb == "copy") {
    const NamedTensors unet = test::Must(checkpoint::ReadSafetensors("weights"));
    for (const auto& [prefix, net] : networks.controls) {
      for (const auto& [name, tensor] : net->InitialWeights(unet, RandomKey(1))) {
        weights[c10::str(prefix, ".", name)] = tensor;
      }
    }
  } else if (verb == "initial") {
    for (const nn::NamedParameter& named : networks.Parameters()) {
      weights[named.name] = nn::InitialValue(named, RandomKey(1));
    }
  }
  return weights;
}

}  // namespace
}  // namespace vtrain::models::unet

int main(int argc, char** argv) try {
  using namespace vtrain;
  CHECK_EQ(argc, 2);
  models::unet::Networks networks(nlohmann::json::parse(std::ifstream("config")));
  const auto file = test::Must(FileSystem().Open("result", FileSystem::Mode::kReplace));
  CHECK_OK(checkpoint::WriteSafetensors(models::unet::Result(networks, argv[1]), *file));
  nlohmann::json facts{{"configs", networks.configs}};
  for (const nn::NamedParameter& named : networks.Parameters()) {
    facts["shapes"][named.name] = named.parameter->shape;
  }
  std::cout << facts << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
