#include "worker/diffusion/ddpm.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace vtrain::diffusion {
namespace {

// The share of the variance that is still the latent's, after each noising step.
std::vector<double> SignalShares(const DdpmOptions& options) {
  const double power = options.scaled_linear ? 2 : 1;
  const double first = std::pow(options.beta_start, 1 / power);
  const double last = std::pow(options.beta_end, 1 / power);
  std::vector<double> shares(kTimesteps);
  double share = 1;
  for (int64_t i = 0; i < kTimesteps; ++i) {
    share *= 1 - std::pow(std::lerp(first, last, static_cast<double>(i) / (kTimesteps - 1)), power);
    shares[i] = share;
  }
  return shares;
}

class Ddim final : public Sampler {
 public:
  Ddim(const std::vector<double>& shares, bool predicts_v, const SamplerOptions& options)
      : predicts_v_(predicts_v), eta_(options.eta) {
    const int64_t stride = kTimesteps / options.steps;
    const bool from_the_top = options.steps == 1 || stride == 1;
    for (int64_t left = options.steps; left > 0; --left) {
      const int64_t timestep =
          from_the_top ? left * kTimesteps / options.steps - 1 : (left - 1) * stride + 1;
      timesteps_.push_back(static_cast<double>(timestep));
      shares_.push_back(shares.at(timestep));
    }
    shares_.push_back(shares.front());
  }

  const std::vector<double>& timesteps() const override { return timesteps_; }

  at::Tensor Step(int64_t index, const at::Tensor& x, const at::Tensor& prediction,
                  const std::function<at::Tensor()>& noise) const override {
    const double now = shares_.at(index), next = shares_.at(index + 1);
    const double signal = std::sqrt(now), spread = std::sqrt(1 - now);
    const double fresh = eta_ * std::sqrt((1 - next) / (1 - now) * (1 - now / next));
    // The result is `of_latent` times the estimated latent, plus `of_noise` times the estimated
    // noise. Both estimates are linear in `x` and the prediction.
    const double of_latent = std::sqrt(next);
    const double of_noise = std::sqrt(std::max(0.0, 1 - next - fresh * fresh));
    const auto [of_x, of_prediction] =
        predicts_v_ ? std::pair(of_latent * signal + of_noise * spread,
                                of_noise * signal - of_latent * spread)
                    : std::pair(of_latent / signal, of_noise - of_latent * spread / signal);
    const at::Tensor result = at::add(x.to(at::kFloat) * of_x, prediction, of_prediction);
    return fresh > 0 ? at::add(result, noise(), fresh) : result;
  }

 private:
  bool predicts_v_;
  double eta_;
  std::vector<double> timesteps_;
  std::vector<double> shares_;  // At each timestep, and then the sample's.
};

class Ddpm final : public Objective {
 public:
  explicit Ddpm(const DdpmOptions& options)
      : predicts_v_(options.predicts_v),
        shares_(SignalShares(options)),
        table_(at::tensor(shares_, at::device(at::kCPU).dtype(at::kDouble))) {
    // Sampling divides by its root, in fp32.
    constexpr double kFaintest = 1e-30;
    if (shares_.back() < kFaintest || shares_.front() == 1) {
      throw std::invalid_argument(shares_.front() == 1
                                      ? "beta_start: is too small to add any noise"
                                      : "beta_end: is so large that nothing of the latent is left");
    }
  }

  Noised AddNoise(const at::Tensor& latent, const at::Tensor& noise,
                  const at::Tensor& quantiles) const override {
    const at::Tensor timesteps =
        (quantiles.to(at::kDouble) * kTimesteps).to(at::kLong).clamp(0, kTimesteps - 1);
    const at::Tensor share =
        table_.to(latent.device(), at::kDouble, /*non_blocking=*/true).index_select(0, timesteps);
    const at::Tensor signal = ForEachClip(share.sqrt(), latent);
    const at::Tensor spread = ForEachClip((1 - share).sqrt(), latent);
    return {at::addcmul(signal * latent, spread, noise),
            predicts_v_ ? at::addcmul(signal * noise, spread, latent, -1) : noise.to(at::kFloat),
            timesteps.to(at::kFloat)};
  }

  std::unique_ptr<Sampler> NewSampler(const SamplerOptions& options) const override {
    CheckSteps(options);
    if (options.eta < 0 || options.eta > 1) {
      throw std::invalid_argument("eta: must be from 0 to 1");
    }
    return std::make_unique<Ddim>(shares_, predicts_v_, options);
  }

 private:
  bool predicts_v_;
  std::vector<double> shares_;
  at::Tensor table_;  // The same, as a tensor.
};

}  // namespace

std::unique_ptr<Objective> NewDdpm(const DdpmOptions& options) {
  if (options.beta_start <= 0 || options.beta_start > options.beta_end || options.beta_end >= 1) {
    throw std::invalid_argument("beta_start: must be at most beta_end, and both between 0 and 1");
  }
  return std::make_unique<Ddpm>(options);
}

}  // namespace vtrain::diffusion
