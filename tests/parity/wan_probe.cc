// wan_probe SPEC BATCH RESULT: runs the autoencoder recipe once on a batch, and writes all that it
// computed as safetensors, for test_wan.py to compare with diffusers.
#include <iostream>

#include "tests/support/recipe_from_file.h"
#include "worker/models/video_autoencoder.h"
#include "worker/recipes/autoencoder/loss.h"

namespace vtrain {
namespace {

engine::NamedTensors Probe(engine::Recipe& recipe, const data::Batch& batch) {
  auto& model = dynamic_cast<models::VideoAutoencoder&>(*recipe.Parts().front().module);
  const auto weights = test::Must(recipe.InitialWeights([] { return false; })).begin()->second;
  for (const nn::NamedParameter& named : model.Parameters()) {
    at::Tensor& value = named.parameter->value = weights.at(named.name).clone().requires_grad_();
    value.mutable_grad() = at::zeros_like(value);
  }
  CHECK_OK(engine::LoadFrozenModels(recipe, at::kCPU, [] { return false; }));
  engine::NamedTensors totals;
  for (const auto& [name, count] : recipe.Counts(batch)) totals[name] = at::tensor(count)[0];
  const engine::Phase phase = recipe.Phases(1).front();
  const std::map<std::string, double> running_means;
  const engine::LossInputs inputs{1, phase, batch, totals, running_means, RandomKey(1)};
  const engine::Loss loss = recipe.ComputeLoss(inputs);
  loss.value.backward();

  engine::NamedTensors result = loss.metrics;
  for (const nn::NamedParameter& named : model.Parameters()) {
    result["gradient/" + named.name] = named.parameter->value.grad();
  }
  result["moments"] = model.Encode(batch.at("video") / 127.5 - 1);
  const recipes::autoencoder::Posterior posterior(result["moments"]);
  result["noise"] = inputs.NoiseLike(posterior.mean, "posterior");
  result["reconstruction"] = model.Decode(posterior.Sample(result["noise"]));
  result.merge(
      recipe.Evaluate({{"video", batch.at("video").narrow(0, 0, 1)}}, RandomKey(0)).scores);
  return result;
}

}  // namespace
}  // namespace vtrain

int main(int argc, char** argv) try {
  using namespace vtrain;
  CHECK_EQ(argc, 4);
  const test::RecipeFromFile job(argv[1]);
  const auto result = Probe(*job.recipe, test::Must(checkpoint::ReadSafetensors(argv[2])));
  const auto file = test::Must(FileSystem().Open(argv[3], FileSystem::Mode::kReplace));
  CHECK_OK(checkpoint::WriteSafetensors(result, *file));
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
