#include "worker/recipes/autoencoder/loss.h"

#include <torch/csrc/autograd/custom_function.h>

namespace vtrain::recipes::autoencoder {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct KnownGradient : torch::autograd::Function<KnownGradient> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& /*input*/,
                            const at::Tensor& value, const at::Tensor& gradient) {
    context->save_for_backward({gradient});
    return value.clone();
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    return {context->get_saved_variables().front() * grads.front(), {}, {}};
  }
};

}  // namespace

Posterior::Posterior(const at::Tensor& moments) {
  const std::vector<at::Tensor> halves = moments.chunk(2, -1);
  mean = halves[0];
  log_variance = halves[1].clamp(-30, 20);
}

at::Tensor Posterior::Sample(const at::Tensor& noise) const {
  return mean + (0.5 * log_variance).exp() * noise;
}

at::Tensor Posterior::KlDivergence() const {
  return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum();
}

at::Tensor PixelError(const at::Tensor& video, const at::Tensor& reconstruction,
                      v1::PixelError kind) {
  const at::Tensor difference = reconstruction - video;
  return (kind == v1::PIXEL_ERROR_L2 ? difference.square() : difference.abs()).sum();
}

at::Tensor WithGradient(const at::Tensor& value, const at::Tensor& input,
                        const at::Tensor& gradient) {
  return KnownGradient::apply(input, value.detach(), gradient);
}

}  // namespace vtrain::recipes::autoencoder
