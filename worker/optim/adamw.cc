#include "worker/optim/adamw.h"

#include <utility>

namespace vtrain::optim {

AdamW::AdamW(at::Tensor values, at::Tensor gradients, const AdamWOptions& options)
    : options_(options),
      values_(std::move(values)),
      gradients_(std::move(gradients)),
      first_moment_(at::zeros_like(values_)),
      second_moment_(at::zeros_like(values_)) {}

void AdamW::Update(int64_t update, double learning_rate) const {
  const at::Tensor step = at::full({}, update, values_.options());
  at::_fused_adamw_({values_}, {gradients_}, {first_moment_}, {second_moment_}, {}, {step},
                    learning_rate, options_.beta1, options_.beta2, options_.weight_decay,
                    options_.eps, /*amsgrad=*/false, /*maximize=*/false);
}

void ClipGradients(const at::Tensor& gradients, double norm, double limit) {
  const double scale = limit / (norm + 1e-6);
  if (scale < 1) gradients.mul_(scale);
}

}  // namespace vtrain::optim
