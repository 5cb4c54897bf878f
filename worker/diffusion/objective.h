// What a denoiser is trained to predict, and how its predictions turn noise into a sample.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <vector>

#include <ATen/ATen.h>

namespace vtrain::diffusion {

// Denoisers are told the time on a scale from 0, clean, to this.
constexpr int64_t kTimesteps = 1000;

// All fp32. `timesteps` is [B]; the others have the latent's shape.
struct Noised {
  at::Tensor input, target, timesteps;
};

struct SamplerOptions {
  int64_t steps;     // From 1 to kTimesteps.
  double shift = 1;  // For flow models.
  double eta = 0;    // For DDPM models.
};

// Starts from standard normal noise.
class Sampler {
 public:
  virtual ~Sampler() = default;

  // In the order of visit.
  virtual const std::vector<double>& timesteps() const = 0;
  // From `x` at timesteps()[index] to fp32 at the next, or to the sample after the last. `noise`
  // gives standard normal values like `x`, and is called at most once.
  virtual at::Tensor Step(int64_t index, const at::Tensor& x, const at::Tensor& prediction,
                          const std::function<at::Tensor()>& noise) const = 0;
};

class Objective {
 public:
  virtual ~Objective() = default;

  // `quantiles`: fp32 [B] in [0, 1), on the latent's device. Each becomes a time by the inverse of
  // the times' distribution function, so uniform ones draw from it. The host reads nothing.
  virtual Noised AddNoise(const at::Tensor& latent, const at::Tensor& noise,
                          const at::Tensor& quantiles) const = 0;
  // Throws std::invalid_argument, starting with the option at fault.
  virtual std::unique_ptr<Sampler> NewSampler(const SamplerOptions& options) const = 0;
};

// [B] -> fp32 [B, 1, ...], to broadcast over `latent`.
inline at::Tensor ForEachClip(const at::Tensor& values, const at::Tensor& latent) {
  std::vector<int64_t> shape(latent.dim(), 1);
  shape.front() = latent.size(0);
  return values.to(at::kFloat).reshape(shape);
}

inline void CheckSteps(const SamplerOptions& options) {
  if (options.steps < 1 || options.steps > kTimesteps) {
    throw std::invalid_argument("steps: must be from 1 to 1000");
  }
}

}  // namespace vtrain::diffusion
