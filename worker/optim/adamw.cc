#include "worker/optim/adamw.h"

#include <algorithm>
#include <utility>

namespace vtrain::optim {
namespace {

// Bounds the device memory that offloaded moments pass through.
constexpr int64_t kPieceValues = 1 << 24;

at::Tensor NewMoment(const at::Tensor& values, bool offload) {
  if (!offload) return at::zeros_like(values);
  return at::zeros(values.sizes(),
                   values.options().device(at::kCPU).pinned_memory(values.is_cuda()));
}

}  // namespace

AdamW::AdamW(at::Tensor values, at::Tensor gradients, std::vector<Range> ranges,
             const AdamWOptions& options)
    : options_(options),
      ranges_(std::move(ranges)),
      values_(std::move(values)),
      gradients_(std::move(gradients)),
      first_moment_(NewMoment(values_, options.offload)),
      second_moment_(NewMoment(values_, options.offload)) {}

void AdamW::Update(int64_t update, double learning_rate) const {
  const at::Tensor step = at::full({}, update, values_.options());
  for (const Range& range : ranges_) {
    for (int64_t done = 0; done < range.count; done += kPieceValues) {
      const auto piece = [&](const at::Tensor& flat) {
        return flat.narrow(0, range.offset + done, std::min(kPieceValues, range.count - done));
      };
      const at::Tensor first = piece(first_moment_).to(values_.options(), /*non_blocking=*/true);
      const at::Tensor second = piece(second_moment_).to(values_.options(), /*non_blocking=*/true);
      at::_fused_adamw_({piece(values_)}, {piece(gradients_)}, {first}, {second}, {}, {step},
                        learning_rate * range.rate_multiplier, options_.beta1, options_.beta2,
                        range.weight_decay, options_.eps, /*amsgrad=*/false, /*maximize=*/false);
      if (first_moment_.device() == values_.device()) continue;
      piece(first_moment_).copy_(first, /*non_blocking=*/true);
      piece(second_moment_).copy_(second, /*non_blocking=*/true);
    }
  }
}

double ClippingFactor(double norm, double limit) { return std::min(1.0, limit / (norm + 1e-6)); }

}  // namespace vtrain::optim
