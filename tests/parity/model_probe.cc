// Drives one autoencoder, without a recipe, for the tests beside this file. In the working folder,
// it reads `config` (JSON) and writes `result` (safetensors).
//   model_probe ARCHITECTURE initial: the initial weights, as they are published.
//   model_probe ARCHITECTURE run: reads `weights` and `inputs`; writes outputs and gradients.
//   model_probe ARCHITECTURE shapes: prints each parameter's, as JSON.
//   model_probe sd_vae ldm: the `weights`, with LDM's names.
#include <fstream>
#include <iostream>

#include <absl/log/check.h>

#include "tests/support/must.h"
#include "worker/checkpoint/safetensors.h"
#include "worker/checkpoint/tensor_match.h"
#include "worker/models/registry.h"
#include "worker/models/sd_vae/names.h"

namespace vtrain {
namespace {

using models::NamedTensors;

NamedTensors Initial(models::VideoAutoencoder& model) {
  NamedTensors weights;
  for (const nn::NamedParameter& named : model.Parameters()) {
    weights[named.name] = nn::InitialValue(named, RandomKey(1));
  }
  return model.Publish(weights, std::nullopt).tensors;
}

checkpoint::NamedShapes Shapes(models::VideoAutoencoder& model) {
  checkpoint::NamedShapes shapes;
  for (const nn::NamedParameter& named : model.Parameters()) {
    shapes[named.name] = named.parameter->shape;
  }
  return shapes;
}

NamedTensors WithLdmNames(const models::VideoAutoencoder& model) {
  return models::sd_vae::ToLdmNames(models::sd_vae::VaeConfig::FromJson(model.Config()),
                                    test::Must(checkpoint::ReadSafetensors("weights")));
}

// The loss is the mean square of the encoder's output and of all that the decoder gives.
NamedTensors Run(models::VideoAutoencoder& model) {
  const NamedTensors weights = model.Import(test::Must(checkpoint::ReadSafetensors("weights")));
  CHECK_OK(checkpoint::CheckMatch(weights, Shapes(model), {}));
  for (const nn::NamedParameter& named : model.Parameters()) {
    named.parameter->value = weights.at(named.name).clone().requires_grad_();
  }
  const at::Tensor video =
      test::Must(checkpoint::ReadSafetensors("inputs")).at("video").clone().requires_grad_();
  const at::Tensor encoded = model.Encode(video);
  const nn::Tensors decoded =
      model.DecodeWithBands(model.variational() ? encoded.chunk(2, -1).front() : encoded);
  at::Tensor loss = encoded.square().mean();
  for (const at::Tensor& output : decoded) loss = loss + output.square().mean();
  loss.backward();

  NamedTensors result{{"encoded", encoded}, {"decoded", decoded[0]}, {"d_video", video.grad()}};
  const nn::Tensors bands = model.Bands(video);
  for (size_t i = 0; i < bands.size(); ++i) {
    result["bands" + std::to_string(i + 1)] = bands[i];
    result["predicted_bands" + std::to_string(i + 1)] = decoded.at(i + 1);
  }
  for (const nn::NamedParameter& named : model.Parameters()) {
    result["gradient/" + named.name] = named.parameter->value.grad();
  }
  return result;
}

}  // namespace
}  // namespace vtrain

int main(int argc, char** argv) try {
  using namespace vtrain;
  CHECK_EQ(argc, 3);
  const auto model =
      models::AutoencoderNamed(argv[1]).create(nlohmann::json::parse(std::ifstream("config")));
  const std::string mode = argv[2];
  if (mode == "shapes") {
    std::cout << nlohmann::json(Shapes(*model));
    return 0;
  }
  const auto result = mode == "initial" ? Initial(*model)
                      : mode == "ldm"   ? WithLdmNames(*model)
                                        : Run(*model);
  const auto file = test::Must(FileSystem().Open("result", FileSystem::Mode::kReplace));
  CHECK_OK(checkpoint::WriteSafetensors(result, *file));
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
