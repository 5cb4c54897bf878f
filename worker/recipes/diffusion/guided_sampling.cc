#include "worker/recipes/diffusion/guided_sampling.h"

#include <ATen/CPUGeneratorImpl.h>

#include "common/progress.h"
#include "common/status.h"

namespace vtrain::recipes::diffusion {

absl::StatusOr<at::Tensor> GuidedSampling::Run(const engine::Cancelled& cancelled) const {
  // As diffusers draws it from a CPU generator, so that a seed gives the same video there.
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  const auto noise = [&] {
    return at::randn({1, shape[3], shape[0], shape[1], shape[2]}, generator, at::device(at::kCPU))
        .movedim(1, -1)
        .contiguous()
        .to(device);
  };
  at::Tensor x = noise();
  for (int64_t step = 0; const double timestep : sampler.timesteps()) {
    if (before_step) VT_RETURN_IF_ERROR(before_step(timestep));
    const at::Tensor timesteps = at::full({1}, timestep, x.options());
    const auto predict = [&](const Predictor& predictor) -> absl::StatusOr<at::Tensor> {
      if (cancelled()) return absl::CancelledError("stopped");
      progress::Tick();
      return predictor(x, timesteps);
    };
    VT_ASSIGN_OR_RETURN(at::Tensor prediction, predict(conditional));
    if (guidance > 1) {
      VT_ASSIGN_OR_RETURN(const at::Tensor unguided, predict(unconditional));
      prediction = unguided + guidance * (prediction - unguided);
    }
    x = sampler.Step(step++, x, prediction, noise);
  }
  return x;
}

std::unique_ptr<vtrain::diffusion::Sampler> SamplerOf(const vtrain::diffusion::Objective& objective,
                                                      const v1::Sampling& options) {
  return objective.NewSampler(
      {options.steps(), options.has_shift() ? options.shift() : 1, options.eta()});
}

}  // namespace vtrain::recipes::diffusion
