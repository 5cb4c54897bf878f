#include "worker/optim/adamw.h"

#include <algorithm>
#include <utility>

#include "worker/kernels/adamw_step.h"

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

void AdamW::Update(int64_t update, double learning_rate, double gradient_factor,
                   const Average& average) const {
  // The average of what no longer trains may still be on its way.
  int64_t averaged = 0;
  const auto average_up_to = [&](int64_t end) {
    if (!average.values.defined() || averaged == end) return;
    average.values.slice(0, averaged, end)
        .lerp_(values_.slice(0, averaged, end), average.weight_of_new);
  };
  for (const Range& range : ranges_) {
    average_up_to(range.offset);
    averaged = range.offset + range.count;
    for (int64_t done = 0; done < range.count; done += kPieceValues) {
      const auto piece = [&](const at::Tensor& flat) {
        return flat.narrow(0, range.offset + done, std::min(kPieceValues, range.count - done));
      };
      const at::Tensor first = piece(first_moment_).to(values_.options(), /*non_blocking=*/true);
      const at::Tensor second = piece(second_moment_).to(values_.options(), /*non_blocking=*/true);
      kernels::AdamWStep(
          {piece(values_), piece(gradients_), first, second,
           average.values.defined() ? piece(average.values) : at::Tensor()},
          {update, learning_rate * range.rate_multiplier, options_.beta1, options_.beta2,
           options_.eps, range.weight_decay, gradient_factor, average.weight_of_new});
      if (first_moment_.device() == values_.device()) continue;
      piece(first_moment_).copy_(first, /*non_blocking=*/true);
      piece(second_moment_).copy_(second, /*non_blocking=*/true);
    }
  }
  average_up_to(values_.numel());
}

at::Tensor SquaredNorm(const at::Tensor& gradients) {
  at::Tensor sum = at::zeros({}, gradients.options());
  // In pieces, which keeps a float sum of billions of squares accurate.
  for (const at::Tensor& piece : gradients.split(kPieceValues)) sum += piece.dot(piece);
  return sum;
}

double ClippingFactor(double norm, double limit) { return std::min(1.0, limit / (norm + 1e-6)); }

}  // namespace vtrain::optim
