#include "worker/kernels/adamw_step.h"

#include <cmath>

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include "worker/kernels/fused/launch.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

void FusedStep(const AdamWTensors& tensors, const AdamWSettings& settings) {
  using fused::FloatsOf;
  constexpr int64_t kWidth = 1024;
  const int64_t count = tensors.values.numel();
  const auto single = [](double value) { return static_cast<float>(value); };
  const auto correction = [&](double beta) {
    return 1 - std::pow(beta, static_cast<double>(settings.update));
  };
  fused::Run(
      fused::AdamWOp{
          fused::TilingOf(1, (count + kWidth - 1) / kWidth, kWidth, tensors.values.device()), count,
          single(settings.gradient_factor), single(1 - settings.rate * settings.weight_decay),
          single(settings.rate / correction(settings.beta1)), single(1 - settings.beta1),
          single(settings.beta2), single(1 - settings.beta2),
          single(1 / std::sqrt(correction(settings.beta2))), single(settings.epsilon),
          single(settings.average_weight), FloatsOf(tensors.gradients), FloatsOf(tensors.values),
          FloatsOf(tensors.first_moment), FloatsOf(tensors.second_moment),
          FloatsOf(tensors.average)},
      tensors.values);
}

fused::Check Check() {
  const auto with = [](auto step) {
    return [step](const std::vector<at::Tensor>& t) {
      step({t[0], t[1], t[2], t[3].abs_(), t[4]}, {3, 0.1, 0.8, 0.9, 1e-2, 0.5, 0.7, 0.25});
      return at::stack(t);
    };
  };
  return {std::vector<std::vector<int64_t>>(5, {5001}), with(FusedStep), with(reference::AdamWStep),
          /*differentiable=*/false};
}

}  // namespace

void AdamWStep(const AdamWTensors& tensors, const AdamWSettings& settings) {
  RECORD_FUNCTION("vtrain::AdamWStep", std::vector<c10::IValue>());
  (fused::Serves(tensors.values, "AdamW", Check) ? FusedStep : reference::AdamWStep)(tensors,
                                                                                     settings);
}

}  // namespace vtrain::kernels
