// gan_probe SPEC INPUT RESULT: takes real training steps, and writes their metrics, their random
// draws and the last weights as safetensors, for test_gan.py to repeat in PyTorch. INPUT has
// "video", [steps, micro-batches, B, T, H, W, 3], and one micro-batch's "latent", for its shape.
#include <iostream>

#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include "tests/support/recipe_from_file.h"
#include "worker/engine/stepper.h"

namespace vtrain {
namespace {

engine::NamedTensors Draws(const engine::NamedTensors& input, RandomKey key) {
  const engine::Phase phase;
  const std::map<std::string, double> running_means;
  const engine::LossInputs inputs{0, phase, input, input, running_means, key};
  const at::Tensor& latent = input.at("latent");
  return {{"noise", inputs.NoiseLike(latent, "posterior")},
          {"mix", inputs.UniformLike(at::empty({latent.size(0), 1, 1, 1, 1}), "penalty")}};
}

engine::NamedTensors Probe(const test::RecipeFromFile& job, const engine::NamedTensors& input) {
  const auto never = [] { return false; };
  const auto group =
      parallel::Group::Connect({.store = c10::make_intrusive<c10d::HashStore>()}, at::kCPU);
  engine::Stepper stepper(*job.recipe, group, job.spec.train());
  stepper.Initialize(test::Must(job.recipe->InitialWeights(never)));
  CHECK_OK(engine::LoadFrozenModels(*job.recipe, at::kCPU, never));
  engine::NamedTensors result;
  for (int64_t step = 1; step <= input.at("video").size(0); ++step) {
    std::vector<data::Batch> batches;
    for (const at::Tensor& video : input.at("video")[step - 1].unbind()) {
      const RandomKey key = engine::KeyOfMicroBatch(job.spec.train(), step, std::ssize(batches));
      for (const auto& [name, draw] : Draws(input, key)) {
        result[absl::StrCat(name, "/", step, "/", batches.size())] = draw;
      }
      batches.push_back({{"video", video}});
    }
    for (const auto& [name, value] : stepper.Run(step, batches).metrics) {
      result[absl::StrCat("metric/", step, "/", name)] = at::tensor(value, at::kDouble);
    }
  }
  for (const engine::Part& part : job.recipe->Parts()) {
    for (const nn::NamedParameter& named : part.module->Parameters()) {
      result[part.name + "/" + named.name] = named.parameter->value.detach().clone();
    }
  }
  group.Close();
  return result;
}

}  // namespace
}  // namespace vtrain

int main(int argc, char** argv) try {
  using namespace vtrain;
  CHECK_EQ(argc, 4);
  const auto result =
      Probe(test::RecipeFromFile(argv[1]), test::Must(checkpoint::ReadSafetensors(argv[2])));
  const auto file = test::Must(FileSystem().Open(argv[3], FileSystem::Mode::kReplace));
  CHECK_OK(checkpoint::WriteSafetensors(result, *file));
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
