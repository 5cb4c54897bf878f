// objective_probe OPTIONS: drives the objective that the JSON describes. In the working folder, it
// reads `inputs` and writes `result`, both safetensors. With `steps` among the options it samples,
// and otherwise it adds noise.
#include <iostream>

#include <absl/log/check.h>
#include <nlohmann/json.hpp>

#include "tests/support/must.h"
#include "worker/checkpoint/safetensors.h"
#include "worker/diffusion/ddpm.h"
#include "worker/diffusion/flow.h"

namespace vtrain::diffusion {
namespace {

using checkpoint::NamedTensors;
using nlohmann::json;

std::unique_ptr<Objective> Create(const json& options) {
  if (options.contains("predicts_v")) {
    return NewDdpm({options.at("predicts_v"), options.at("beta_start"), options.at("beta_end"),
                    options.at("scaled_linear")});
  }
  return NewFlow({options.value("logit_normal", false), options.value("logit_mean", 0.0),
                  options.value("logit_std", 1.0), options.value("shift", 1.0),
                  options.value("min_time", 0.0), options.value("max_time", 1.0)});
}

NamedTensors Run(const json& options, const NamedTensors& inputs) {
  const std::unique_ptr<Objective> objective = Create(options);
  at::Tensor x = inputs.at("latent");
  if (!options.contains("steps")) {
    const Noised noised = objective->AddNoise(x, inputs.at("noise"), inputs.at("quantiles"));
    return {{"input", noised.input}, {"target", noised.target}, {"timesteps", noised.timesteps}};
  }
  const auto sampler = objective->NewSampler(
      {options.at("steps"), options.value("shift", 1.0), options.value("eta", 0.0)});
  std::vector<at::Tensor> trajectory;
  for (int64_t i = 0; i < std::ssize(sampler->timesteps()); ++i) {
    const at::Tensor prediction = at::tanh(x + sampler->timesteps()[i] / kTimesteps);
    x = sampler->Step(i, x, prediction, [&] { return inputs.at("noise")[i]; });
    trajectory.push_back(x);
  }
  return {{"trajectory", at::stack(trajectory)},
          {"timesteps", at::tensor(sampler->timesteps(), at::kDouble)}};
}

}  // namespace
}  // namespace vtrain::diffusion

int main(int argc, char** argv) try {
  using namespace vtrain;
  CHECK_EQ(argc, 2);
  const auto result = diffusion::Run(nlohmann::json::parse(argv[1]),
                                     test::Must(checkpoint::ReadSafetensors("inputs")));
  const auto file = test::Must(FileSystem().Open("result", FileSystem::Mode::kReplace));
  CHECK_OK(checkpoint::WriteSafetensors(result, *file));
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
