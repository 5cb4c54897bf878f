// Drives a condition encoder. In the working folder, it reads `config` (JSON), `weights` and
// `inputs`, and writes `result` (safetensors).
//   encoder_probe MODEL float|bfloat16: outputs, and the gradients along `direction`.
//   encoder_probe MODEL count|shapes: prints the number of parameters, or their shapes as JSON.
//   encoder_probe open_clip from|to: the inputs, renamed.
//   encoder_probe preprocess: each of the inputs, as CLIP takes it.
// MODEL is t5, umt5, clip, clip_projected or clip_text.
#include <fstream>
#include <iostream>

#include <absl/log/check.h>

#include "tests/support/must.h"
#include "worker/checkpoint/safetensors.h"
#include "worker/checkpoint/tensor_match.h"
#include "worker/models/clip/open_clip.h"
#include "worker/models/clip/preprocessor.h"
#include "worker/models/clip/projected_vision.h"
#include "worker/models/clip/text.h"
#include "worker/models/clip/vision.h"
#include "worker/models/t5/encoder.h"

namespace vtrain {
namespace {

using checkpoint::NamedTensors;

NamedTensors Read(const char* file) { return test::Must(checkpoint::ReadSafetensors(file)); }

void Write(const NamedTensors& result) {
  const auto file = test::Must(FileSystem().Open("result", FileSystem::Mode::kReplace));
  CHECK_OK(checkpoint::WriteSafetensors(result, *file));
}

at::Tensor Forward(const models::t5::Encoder& model, const NamedTensors& inputs) {
  return model.Encode(inputs.at("ids"));
}

at::Tensor Forward(const models::clip::Vision& model, const NamedTensors& inputs) {
  return model.HiddenStates(inputs.at("pixels"), inputs.at("skipped").item<int64_t>());
}

// The pooled embedding, and then each token's.
at::Tensor Forward(const models::clip::ProjectedVision& model, const NamedTensors& inputs) {
  const at::Tensor& pixels = inputs.at("pixels");
  return at::cat({model.Embedding(pixels).unsqueeze(1), model.Project(model.Tokens(pixels))}, 1);
}

at::Tensor Forward(const models::clip::Text& model, const NamedTensors& inputs) {
  return model.Encode(inputs.at("ids"), inputs.at("skipped").item<int64_t>());
}

template <typename Model>
void Run(Model model, std::string_view mode) {
  checkpoint::NamedShapes shapes;
  int64_t count = 0;
  for (const nn::NamedParameter& named : model.Parameters()) {
    shapes[named.name] = named.parameter->shape;
    count += named.parameter->size();
  }
  if (mode == "count" || mode == "shapes") {
    std::cout << (mode == "count" ? nlohmann::json(count) : nlohmann::json(shapes));
    return;
  }
  const NamedTensors weights = model.Import(Read("weights")), inputs = Read("inputs");
  CHECK_OK(checkpoint::CheckMatch(weights, shapes));
  const bool differentiates = inputs.contains("direction");
  for (const nn::NamedParameter& named : model.Parameters()) {
    named.parameter->value = weights.at(named.name)
                                 .to(mode == "bfloat16" ? at::kBFloat16 : at::kFloat)
                                 .requires_grad_(differentiates);
  }
  NamedTensors result{{"output", Forward(model, inputs)}};
  if (differentiates) result["output"].backward(inputs.at("direction"));
  for (const nn::NamedParameter& named : model.Parameters()) {
    const at::Tensor& gradient = named.parameter->value.grad();
    if (gradient.defined()) result["gradient/" + named.name] = gradient;
  }
  Write(result);
}

}  // namespace
}  // namespace vtrain

int main(int argc, char** argv) try {
  using namespace vtrain;
  const auto config = nlohmann::json::parse(std::ifstream("config"));
  if (argc == 2) {
    const models::clip::Preprocessor preprocess(config);
    NamedTensors images = Read("inputs");
    for (auto& [name, image] : images) image = preprocess(image);
    Write(images);
    return 0;
  }
  CHECK_EQ(argc, 3);
  // Each is built from its own Config(), which thus has to keep all that matters.
  if (const std::string_view name = argv[1]; name == "clip") {
    Run(models::clip::Vision(models::clip::Vision(config).Config()), argv[2]);
  } else if (name == "clip_projected") {
    Run(models::clip::ProjectedVision(models::clip::ProjectedVision(config).Config()), argv[2]);
  } else if (name == "clip_text") {
    Run(models::clip::Text(models::clip::Text(config).Config()), argv[2]);
  } else if (name == "open_clip") {
    const bool to = std::string_view(argv[2]) == "to";
    Write((to ? models::clip::ToOpenClip : models::clip::FromOpenClip)(Read("inputs")));
  } else {
    const bool umt5 = name == "umt5";
    Run(models::t5::Encoder(models::t5::Encoder(config, umt5).Config(), umt5), argv[2]);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
