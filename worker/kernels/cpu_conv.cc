#include "worker/kernels/cpu_conv.h"

#include <tuple>

#include <torch/csrc/autograd/custom_function.h>

#include "worker/kernels/cpu_conv_weight_gradient.h"
#include "worker/kernels/onednn_conv.h"

namespace vtrain::kernels {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct ConvFunction : torch::autograd::Function<ConvFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& weight,
                            const at::Tensor& bias, const ConvGeometry& geometry) {
    context->save_for_backward({x, weight});
    context->saved_data["stride"] = geometry.stride;
    context->saved_data["pad_before"] = geometry.pad_before;
    context->saved_data["pad_after"] = geometry.pad_after;
    return OneDnnConv::For(x.sizes(), weight.sizes(), geometry).Forward(x, weight, bias);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    TORCH_CHECK(!at::GradMode::is_enabled(), "Conv3d has no second derivative on the CPU");
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& x = saved[0];
    const at::Tensor& weight = saved[1];
    const ConvGeometry geometry{context->saved_data["stride"].to<Triple>(),
                                context->saved_data["pad_before"].to<Triple>(),
                                context->saved_data["pad_after"].to<Triple>()};
    const at::Tensor grad = grads[0].contiguous();
    variable_list result(4);
    if (context->needs_input_grad(0)) {
      result[0] = OneDnnConv::For(x.sizes(), weight.sizes(), geometry).InputGradient(grad, weight);
    }
    if (context->needs_input_grad(1) || context->needs_input_grad(2)) {
      std::tie(result[1], result[2]) = CpuConvParameterGradients(
          grad, x, {weight.size(2), weight.size(3), weight.size(4)}, geometry);
    }
    return result;
  }
};

}  // namespace

at::Tensor CpuConv3d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                     const ConvGeometry& geometry) {
  TORCH_CHECK(weight.options().type_equal(x.options()) && bias.options().type_equal(x.options()),
              "Conv3d: the input is ", x.toString(), " but the weight is ", weight.toString());
  return ConvFunction::apply(x.contiguous(), weight.contiguous(), bias.contiguous(), geometry);
}

}  // namespace vtrain::kernels
