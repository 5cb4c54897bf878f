#include "worker/recipes/diffusion/generator.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "common/status.h"
#include "worker/recipes/diffusion/denoiser_spec.h"
#include "worker/recipes/diffusion/fit.h"
#include "worker/recipes/diffusion/guided_sampling.h"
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
  sampler_ = SamplerOf(objective, spec.diffusion().sampling());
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
  const v1::Sampling& options = spec_.diffusion().sampling();
  const int64_t steps = std::ranges::count_if(sampler_->timesteps(),
                                              std::bind_front(&Generator::TrainedModelTakes, this));
  return {.videos = options.prompts_size(),
          .passes = steps * PassesInAStep(options),
          .fps = RateOfSamples(spec_)};
}

absl::StatusOr<at::Tensor> Generator::Run(const Conditions& conditions,
                                          const at::Tensor& negative_text, uint32_t seed,
                                          const engine::Cancelled& cancelled) const {
  VT_ASSIGN_OR_RETURN(const at::Tensor latent, Denoise(conditions, negative_text, seed, cancelled));
  return latents_.DecodeSample(latent, cancelled);
}

absl::StatusOr<at::Tensor> Generator::Denoise(const Conditions& conditions,
                                              const at::Tensor& negative_text, uint32_t seed,
                                              const engine::Cancelled& cancelled) const {
  Conditions negative = conditions;
  negative.text = negative_text.to(conditions.text.scalar_type());
  std::optional<SpecifiedDenoiser> other;
  const auto under = [&](const Conditions& given) {
    return [&](const at::Tensor& latent, const at::Tensor& timesteps) {
      return given.Predict(other ? other->model() : denoiser_, latent, timesteps);
    };
  };
  const auto choose_expert = [&](double timestep) -> absl::Status {
    if (TrainedModelTakes(timestep)) {
      other.reset();
    } else if (!other) {
      VT_ASSIGN_OR_RETURN(other, LoadExpert(denoisers_.other, conditions.text, cancelled));
    }
    return absl::OkStatus();
  };
  const VideoSize size = SizeOfSamples(spec_);
  return GuidedSampling{.sampler = *sampler_,
                        .shape = latents_.Shape(size.frames, size.frame),
                        .seed = seed,
                        .device = conditions.text.device(),
                        .conditional = under(conditions),
                        .guidance = spec_.diffusion().sampling().guidance(),
                        .unconditional = under(negative),
                        .before_step = choose_expert}
      .Run(cancelled);
}

}  // namespace vtrain::recipes::diffusion
