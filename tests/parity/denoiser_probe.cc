// Drives one denoiser, without a recipe. In the working folder, it reads `config` (JSON), writes
// `result` (safetensors), and prints the full config and its linear layers' original names.
//   denoiser_probe initial: the initial weights.
//   denoiser_probe import: `weights` under the parameters' names.
//   denoiser_probe run: reads `weights` and `inputs`; writes the prediction and the gradients.
#include <fstream>
#include <iostream>

#include <absl/log/check.h>

#include "tests/support/must.h"
#include "worker/checkpoint/safetensors.h"
#include "worker/checkpoint/tensor_match.h"
#include "worker/models/registry.h"
#include "worker/nn/layers.h"

namespace vtrain {
namespace {

using models::NamedTensors;

NamedTensors Imported(models::Denoiser& model) {
  const NamedTensors weights = model.Import(test::Must(checkpoint::ReadSafetensors("weights")));
  checkpoint::NamedShapes shapes;
  for (const nn::NamedParameter& named : model.Parameters()) {
    shapes[named.name] = named.parameter->shape;
  }
  CHECK_OK(checkpoint::CheckMatch(weights, shapes, {}));
  return weights;
}

// The loss is the prediction's mean square.
NamedTensors Run(models::Denoiser& model) {
  NamedTensors leaves = Imported(model);
  leaves.merge(test::Must(checkpoint::ReadSafetensors("inputs")));
  const at::Tensor timesteps = leaves.extract("timesteps").mapped();
  for (auto& [name, leaf] : leaves) leaf = leaf.clone().requires_grad_();
  for (const nn::NamedParameter& named : model.Parameters()) {
    named.parameter->value = leaves.at(named.name);
  }
  const at::Tensor prediction =
      model.Predict({leaves.at("latent"), timesteps, leaves.at("text"),
                     leaves.contains("image") ? leaves.at("image") : at::Tensor()});
  prediction.square().mean().backward();
  NamedTensors result{{"prediction", prediction}};
  for (const auto& [name, leaf] : leaves) result["gradient/" + name] = leaf.grad();
  return result;
}

NamedTensors Result(models::Denoiser& model, const std::string& verb) {
  if (verb == "run") return Run(model);
  if (verb == "import") return Imported(model);
  NamedTensors weights;
  for (const nn::NamedParameter& named : model.Parameters()) {
    weights[named.name] = nn::InitialValue(named, RandomKey(1));
  }
  return weights;
}

}  // namespace
}  // namespace vtrain

int main(int argc, char** argv) try {
  using namespace vtrain;
  CHECK_EQ(argc, 2);
  const nlohmann::json config = nlohmann::json::parse(std::ifstream("config"));
  const auto model =
      models::DenoiserOfClass(config.at("_class_name").get<std::string>()).create(config);
  const auto file = test::Must(FileSystem().Open("result", FileSystem::Mode::kReplace));
  CHECK_OK(checkpoint::WriteSafetensors(Result(*model, argv[1]), *file));
  nlohmann::json facts{{"config", model->Config()}};
  for (const auto& [name, module] : model->Descendants()) {
    if (dynamic_cast<nn::Linear*>(module) != nullptr) {
      facts["linear"][name] = model->OriginalName(name);
    }
  }
  std::cout << facts << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
