// Puts random adapters on a Wan transformer, for test_lora.py. In the working folder, it reads
// `config` and `lora` (JSON), `weights` and `inputs`. It writes `result`, with the prediction and
// the adapters' values and gradients, and the adapters in each format.
#include <fstream>
#include <iostream>

#include "tests/support/must.h"
#include "worker/lora/lora.h"
#include "worker/models/wan/transformer.h"
#include "worker/parallel/recompute.h"

namespace vtrain {
namespace {

using checkpoint::NamedTensors;
using nlohmann::json;
using test::Must;

void Run() {
  const auto model = models::wan::CreateTransformer(json::parse(std::ifstream("config")));
  const json options = json::parse(std::ifstream("lora"));
  const lora::Adapters adapters =
      Must(lora::Attach(*model, options.at("layers"), options.at("rank"), options.at("alpha")));
  const NamedTensors base = Must(checkpoint::ReadSafetensors("weights"));
  NamedTensors trained;
  for (const nn::NamedParameter& named : model->Parameters()) {
    if (named.parameter->fixed) {
      named.parameter->value = base.at(named.name);
      continue;
    }
    named.parameter->spread = 0.3;  // B would start as zero.
    trained[named.name] = nn::InitialValue(named, RandomKey(1));
    named.parameter->value = trained[named.name].clone().requires_grad_();
  }
  for (const auto& [name, block] : model->Blocks()) parallel::Recompute(*block);

  NamedTensors inputs = Must(checkpoint::ReadSafetensors("inputs"));
  const at::Tensor prediction =
      model->Predict({inputs["latent"], inputs["timesteps"], inputs["text"], inputs["image"]});
  prediction.square().mean().backward();
  NamedTensors result{{"prediction", prediction}};
  for (const nn::NamedParameter& named : model->Parameters()) {
    if (named.parameter->fixed) continue;
    result["value/" + named.name] = named.parameter->value;
    result["gradient/" + named.name] = named.parameter->value.grad();
  }
  FileSystem files;
  CHECK_OK(checkpoint::WriteSafetensors(result,
                                        *Must(files.Open("result", FileSystem::Mode::kReplace))));

  const auto write = [&](const char* file, lora::Dialect dialect) {
    CHECK_OK(lora::Write(files, file, adapters, trained, dialect,
                         [&](const std::string& layer) { return model->OriginalName(layer); }));
  };
  write("comfyui.safetensors", lora::Dialect::kComfyUi);
  write("diffusers.safetensors", lora::Dialect::kDiffusers);
  write("kohya.safetensors", lora::Dialect::kKohya);
  CHECK_OK(lora::WriteMerged(files, "merged", model->Config(), adapters, base, trained));
}

}  // namespace
}  // namespace vtrain

int main() try { vtrain::Run(); } catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
