// diffusion_probe PROGRAMS CAPTION...: in a folder with job.yaml and the safetensors file `input`,
// generates the job's videos and takes real training steps on one batch, `video`. The file `result`
// gets the videos, each step's draws and loss, and the last weights, for test_diffusion_recipe.py.
#include <iostream>
#include <span>

#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include "tests/support/recipe_from_file.h"
#include "worker/engine/prompts.h"
#include "worker/engine/stepper.h"

namespace vtrain {
namespace {

using test::Must;

bool Never() { return false; }

data::Batch Encode(const engine::Inputs& needs, const at::Tensor& video,
                   std::span<char*> captions) {
  const at::NoGradGuard no_grad;
  data::Batch batch;
  for (const engine::Encoder& encoder : needs.encoders) {
    CHECK_OK(encoder.model.Load(at::kCPU, Never));
    const int64_t given = encoder.reads == engine::Encoder::Reads::kFirstFrame ? 1 : video.size(1);
    std::vector<at::Tensor> samples;
    for (const char* caption : captions) {
      const at::Tensor pixels = video[std::ssize(samples)].narrow(0, 0, given);
      samples.push_back(Must(encoder.encode({pixels, video.size(1), caption})));
    }
    batch[encoder.field] = at::pad_sequence(samples, /*batch_first=*/true);
  }
  return batch;
}

engine::NamedTensors Draws(const data::Batch& batch, RandomKey key) {
  const engine::Phase phase;
  const std::map<std::string, double> running_means;
  const engine::LossInputs inputs{0, phase, batch, batch, running_means, key};
  const at::Tensor latent = batch.at("latent_moments").chunk(2, -1).front();
  engine::NamedTensors draws;
  for (const char* purpose : {"posterior", "noise"})
    draws[purpose] = inputs.NoiseLike(latent, purpose);
  for (const char* purpose : {"time", "caption dropout", "image dropout"}) {
    draws[purpose] = inputs.UniformLike(at::empty({latent.size(0)}), purpose);
  }
  return draws;
}

engine::NamedTensors Probe(const char* programs, std::span<char*> captions) {
  const test::RecipeFromFile job("job.yaml");
  engine::Recipe& recipe = *job.recipe;
  const auto group =
      parallel::Group::Connect({.store = c10::make_intrusive<c10d::HashStore>()}, at::kCPU);
  engine::Stepper stepper(recipe, group, job.spec.train());
  stepper.Initialize(Must(recipe.InitialWeights(Never)));
  recipe.TakePrompts(Must(engine::EncodePrompts(recipe.Needs(), at::kCPU, programs, Never)));
  engine::NamedTensors result;
  for (int64_t video = 0; video < recipe.Generates().videos; ++video) {
    const at::NoGradGuard no_grad;
    result[absl::StrCat("video/", video)] = Must(recipe.Generate(video, at::kCPU, Never));
  }
  const data::Batch batch =
      Encode(recipe.Needs(), Must(checkpoint::ReadSafetensors("input")).at("video"), captions);
  for (int64_t step = 1; step <= job.spec.train().steps(); ++step) {
    engine::NamedTensors draws = Draws(batch, engine::KeyOfMicroBatch(job.spec.train(), step, 0));
    draws["loss"] = at::tensor(stepper.Run(step, {batch}).metrics.at("loss"), at::kDouble);
    for (const auto& [name, value] : draws) result[absl::StrCat(step, "/", name)] = value;
  }
  for (const nn::NamedParameter& named : recipe.Parts().front().module->Parameters()) {
    result["weights/" + named.name] = named.parameter->value.detach().clone();
  }
  group.Close();
  return result;
}

}  // namespace
}  // namespace vtrain

int main(int argc, char** argv) try {
  using namespace vtrain;
  CHECK_GE(argc, 3);
  const auto result = Probe(argv[1], std::span(argv, argc).subspan(2));
  const auto file = test::Must(FileSystem().Open("result", FileSystem::Mode::kReplace));
  CHECK_OK(checkpoint::WriteSafetensors(result, *file));
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
