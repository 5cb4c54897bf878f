#include "worker/kernels/cpu_linear.h"

#include <optional>

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include "worker/kernels/cpu_matmul.h"

namespace vtrain::kernels {
namespace {

using torch::autograd::AutogradContext, torch::autograd::variable_list;

// a b + bias. Its gradients are such products too, so a gradient penalty can differentiate them.
struct Product : torch::autograd::Function<Product> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& a, const at::Tensor& b,
                            const std::optional<at::Tensor>& bias) {
    context->save_for_backward(
        {b.requires_grad() ? a : at::Tensor(), a.requires_grad() ? b : at::Tensor()});
    context->saved_data["has_bias"] = bias.has_value();
    return CpuMatmul(a, b, bias.value_or(at::Tensor()));
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    variable_list result(3);
    if (context->needs_input_grad(0))
      result[0] = apply(grads[0], saved[1].t(), std::optional<at::Tensor>());
    // Transposed, as the weight is.
    if (context->needs_input_grad(1))
      result[1] = apply(grads[0].t(), saved[0], std::optional<at::Tensor>()).t();
    if (context->saved_data["has_bias"].toBool() && context->needs_input_grad(2))
      result[2] = grads[0].sum(0);
    return result;
  }
};

}  // namespace

at::Tensor CpuLinear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias) {
  TORCH_CHECK(weight.dim() == 2 && x.size(-1) == weight.size(1) &&
                  weight.options().type_equal(x.options()) &&
                  (!bias.defined() || bias.sizes() == at::IntArrayRef(weight.size(0))),
              "Linear: input ", x.toString(), x.sizes(), " does not fit weight ", weight.toString(),
              weight.sizes());
  std::vector<int64_t> shape = x.sizes().vec();
  shape.back() = weight.size(0);
  return at::_unsafe_view(Product::apply(x.reshape({-1, x.size(-1)}), weight.t(),
                                         bias.defined() ? std::optional(bias) : std::nullopt),
                          shape);
}

}  // namespace vtrain::kernels
