#include "worker/diffusion/flow.h"

#include <cmath>
#include <limits>
#include <numbers>

namespace vtrain::diffusion {
namespace {

class Euler final : public Sampler {
 public:
  explicit Euler(const SamplerOptions& options) {
    // diffusers shifts the last time twice.
    const double last = Shifted(1.0 / kTimesteps, options.shift);
    const auto gaps = static_cast<double>(std::max<int64_t>(options.steps - 1, 1));
    for (int64_t i = 0; i < options.steps; ++i) {
      const double u = std::lerp(1.0, last, static_cast<double>(i) / gaps);
      timesteps_.push_back(Shifted(u, options.shift) * kTimesteps);
    }
  }

  const std::vector<double>& timesteps() const override { return timesteps_; }

  at::Tensor Step(int64_t index, const at::Tensor& x, const at::Tensor& prediction,
                  const std::function<at::Tensor()>& /*noise*/) const override {
    const double next = index + 1 == std::ssize(timesteps_) ? 0 : timesteps_.at(index + 1);
    return at::add(x.to(at::kFloat), prediction, (next - timesteps_.at(index)) / kTimesteps);
  }

 private:
  std::vector<double> timesteps_;
};

class Flow final : public Objective {
 public:
  explicit Flow(const FlowOptions& options)
      : options_(options),
        first_(Shifted(options.min_time, 1 / options.shift)),
        last_(Shifted(options.max_time, 1 / options.shift)) {
    if (!options.logit_normal) return;
    const auto score = [&](double u) {
      return (std::log(u / (1 - u)) - options.logit_mean) / options.logit_std;
    };
    // Probabilities near 1 have few digits, so a range in the upper tail is mirrored.
    side_ = score(first_) > 0 ? -1 : 1;
    for (double* end : {&first_, &last_}) {
      *end = std::erfc(-side_ * score(*end) / std::numbers::sqrt2) / 2;
    }
    if (std::abs(last_ - first_) < std::numeric_limits<double>::min()) {
      throw std::invalid_argument(
          "logit_mean: with this logit_std and shift, no time falls between min_time and max_time");
    }
  }

  Noised AddNoise(const at::Tensor& latent, const at::Tensor& noise,
                  const at::Tensor& quantiles) const override {
    at::Tensor u = quantiles.to(at::kDouble) * (last_ - first_) + first_;
    if (options_.logit_normal) {
      u = at::sigmoid(at::special_ndtri(u) * (side_ * options_.logit_std) + options_.logit_mean);
    }
    const at::Tensor t = Shifted(u, options_.shift).clamp(options_.min_time, options_.max_time);
    const at::Tensor clean = latent.to(at::kFloat);
    const at::Tensor velocity = noise.to(at::kFloat) - clean;
    return {at::addcmul(clean, ForEachClip(t, latent), velocity), velocity,
            (t * kTimesteps).to(at::kFloat)};
  }

  std::unique_ptr<Sampler> NewSampler(const SamplerOptions& options) const override {
    CheckSteps(options);
    if (!(options.shift > 0)) throw std::invalid_argument("shift: must be above 0");
    return std::make_unique<Euler>(options);
  }

 private:
  FlowOptions options_;
  // The distribution function of `u` at the two ends of the range.
  double first_, last_;
  double side_ = 1;
};

}  // namespace

std::unique_ptr<Objective> NewFlow(const FlowOptions& options) {
  if (!(options.shift > 0)) throw std::invalid_argument("shift: must be above 0");
  if (options.logit_normal && !(options.logit_std > 0)) {
    throw std::invalid_argument("logit_std: must be above 0");
  }
  if (options.min_time < 0 || options.min_time >= options.max_time || options.max_time > 1) {
    throw std::invalid_argument("min_time: must be below max_time, and both from 0 to 1");
  }
  return std::make_unique<Flow>(options);
}

}  // namespace vtrain::diffusion
