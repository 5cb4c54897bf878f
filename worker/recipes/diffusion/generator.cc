#include "worker/recipes/diffusion/generator.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <ATen/CPUGeneratorImpl.h>

#include "common/frame_rate.h"
#include "common/progress.h"
#include "common/status.h"
#include "worker/recipes/diffusion/denoiser_spec.h"
#include "worker/recipes/diffusion/fit.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes::diffusion {
namespace {

absl::StatusOr<SpecifiedDenoiser> ExpertIn(const std::string& source) {
  v1::Model spec;
  spec.set_from(source);
  return SpecifiedDenoiser::Create(spec, nullptr, "diffusion");
}

absl::StatusOr<SpecifiedDenoiser> LoadExpert(const std::string& source, const at::Tensor& like,
                                             const engine::Cancelled& cancelled) {
  VT_ASSIGN_OR_RETURN(SpecifiedDenoiser expert, ExpertIn(source));
  const engine::FrozenModel frozen{
      &expert.model(), std::bind_front(&SpecifiedDenoiser::Read, &expert), like.scalar_type()};
  VT_RETURN_IF_ERROR(frozen.Load(like.device(), cancelled));
  return expert;
}

}  // namespace

Generator::Generator(const v1::JobSpec& spec, const models::Denoiser& denoiser, Denoisers denoisers,
                     const vtrain::diffusion::Objective& objective, const Latents& latents)
    : spec_(spec), denoiser_(denoiser), denoisers_(std::move(denoisers)), latents_(latents) {
  const v1::Sampling& options = spec.diffusion().sampling();
  sampler_ = objective.NewSampler(
      {options.steps(), options.has_shift() ? options.shift() : 1, options.eta()});
}

bool Generator::TrainedModelTakes(double timestep) const {
  if (denoisers_.other.empty()) return true;
  return (timestep >= denoisers_.boundary * 1000) ==
         (spec_.diffusion().expert() == v1::EXPERT_HIGH_NOISE);
}

absl::Status Generator::CheckWeights() const {
  if (denoisers_.other.empty() || Describe().videos == 0) return absl::OkStatus();
  VT_ASSIGN_OR_RETURN(const SpecifiedDenoiser expert, ExpertIn(denoisers_.other));
  return CheckLocalWeights(denoisers_.other, std::bind_front(&SpecifiedDenoiser::Read, &expert));
}

engine::Generation Generator::Describe() const {
  constexpr Rational kUsualRate{16, 1};
  const v1::Sampling& options = spec_.diffusion().sampling();
  const int64_t steps = std::ranges::count_if(sampler_->timesteps(),
                                              std::bind_front(&Generator::TrainedModelTakes, this));
  return {.videos = options.prompts_size(),
          .passes = steps * (guided() ? 2 : 1),
          .fps = options.has_fps()
                     ? options.fps()
                     : ParseFrameRate(spec_.data().fps()).value_or(kUsualRate).value()};
}

absl::StatusOr<at::Tensor> Generator::Run(const Conditions& conditions,
                                          const at::Tensor& negative_text, uint32_t seed,
                                          const engine::Cancelled& cancelled) const {
  VT_ASSIGN_OR_RETURN(const at::Tensor latent, Denoise(conditions, negative_text, seed, cancelled));
  if (!latent.isfinite().all().item<bool>()) return Invalid("the denoiser's result is not finite");
  return latents_.Decode(latent, cancelled);
}

absl::StatusOr<at::Tensor> Generator::Denoise(const Conditions& conditions,
                                              const at::Tensor& negative_text, uint32_t seed,
                                              const engine::Cancelled& cancelled) const {
  const at::Device device = conditions.text.device();
  const VideoSize size = SizeOfSamples(spec_);
  const std::vector<int64_t> shape = latents_.Shape(size.frames, size.frame);
  // As diffusers draws it from a CPU generator, so that a seed gives the same video there.
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  const auto noise = [&] {
    return at::randn({1, shape[3], shape[0], shape[1], shape[2]}, generator, at::device(at::kCPU))
        .movedim(1, -1)
        .contiguous()
        .to(device);
  };
  Conditions negative = conditions;
  negative.text = negative_text.to(conditions.text.scalar_type());
  std::optional<SpecifiedDenoiser> other;
  at::Tensor x = noise();
  for (int64_t step = 0; const double timestep : sampler_->timesteps()) {
    if (TrainedModelTakes(timestep)) {
      other.reset();
    } else if (!other) {
      VT_ASSIGN_OR_RETURN(other, LoadExpert(denoisers_.other, conditions.text, cancelled));
    }
    const at::Tensor timesteps = at::full({1}, timestep, x.options());
    const auto predict = [&](const Conditions& given) -> absl::StatusOr<at::Tensor> {
      if (cancelled()) return absl::CancelledError("stopped");
      progress::Tick();
      return given.Predict(other ? other->model() : denoiser_, x, timesteps);
    };
    VT_ASSIGN_OR_RETURN(at::Tensor prediction, predict(conditions));
    if (guided()) {
      VT_ASSIGN_OR_RETURN(const at::Tensor unguided, predict(negative));
      prediction = unguided + spec_.diffusion().sampling().guidance() * (prediction - unguided);
    }
    x = sampler_->Step(step++, x, prediction, noise);
  }
  return x;
}

}  // namespace vtrain::recipes::diffusion
