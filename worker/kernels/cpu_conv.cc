#include "worker/kernels/cpu_conv.h"

#include <tuple>
#include <utility>
#include <vector>

#include <torch/csrc/autograd/custom_function.h>

#include "worker/kernels/cpu_conv_weight_gradient.h"
#include "worker/kernels/onednn_conv.h"

namespace vtrain::kernels {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

void SaveGeometry(AutogradContext& context, const ConvGeometry& geometry) {
  context.saved_data["stride"] = geometry.stride;
  context.saved_data["pad_before"] = geometry.pad_before;
  context.saved_data["pad_after"] = geometry.pad_after;
}

ConvGeometry SavedGeometry(AutogradContext& context) {
  return {context.saved_data["stride"].to<Triple>(), context.saved_data["pad_before"].to<Triple>(),
          context.saved_data["pad_after"].to<Triple>()};
}

std::pair<at::Tensor, at::Tensor> ParameterGradients(const at::Tensor& grad, const at::Tensor& x,
                                                     const at::Tensor& weight,
                                                     const ConvGeometry& geometry) {
  TORCH_CHECK(!at::GradMode::is_enabled(),
              "on the CPU, only the gradient of Conv3d's input can be differentiated again");
  return CpuConvParameterGradients(grad, x, {weight.size(2), weight.size(3), weight.size(4)},
                                   geometry);
}

// A function of its own, because a gradient penalty differentiates it.
struct InputGradientFunction : torch::autograd::Function<InputGradientFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& grad,
                            const at::Tensor& weight, at::IntArrayRef input_shape,
                            const ConvGeometry& geometry) {
    context->save_for_backward({grad, weight});
    SaveGeometry(*context, geometry);
    return OneDnnConv::For(input_shape, weight.sizes(), geometry).InputGradient(grad, weight);
  }

  // It is the convolution's transpose, so the roles of input and output are exchanged.
  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& weight = saved[1];
    const ConvGeometry geometry = SavedGeometry(*context);
    const at::Tensor x = grads[0].contiguous();
    variable_list result(4);
    if (context->needs_input_grad(0)) {
      result[0] = CpuConv3d(x, weight, at::zeros({weight.size(0)}, weight.options()), geometry);
    }
    if (context->needs_input_grad(1)) {
      result[1] = ParameterGradients(saved[0], x, weight, geometry).first;
    }
    return result;
  }
};

struct ConvFunction : torch::autograd::Function<ConvFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& weight,
                            const at::Tensor& bias, const ConvGeometry& geometry) {
    // Only the parameters' gradients need the input, so a frozen layer lets it go.
    const bool trained = weight.requires_grad() || bias.requires_grad();
    context->save_for_backward({trained ? x : at::Tensor(), weight});
    context->saved_data["input_shape"] = x.sizes();
    SaveGeometry(*context, geometry);
    return OneDnnConv::For(x.sizes(), weight.sizes(), geometry).Forward(x, weight, bias);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& weight = saved[1];
    const ConvGeometry geometry = SavedGeometry(*context);
    const at::Tensor grad = grads[0].contiguous();
    variable_list result(4);
    if (context->needs_input_grad(0)) {
      const std::vector<int64_t> shape = context->saved_data["input_shape"].toIntVector();
      result[0] = InputGradientFunction::apply(grad, weight, at::IntArrayRef(shape), geometry);
    }
    if (context->needs_input_grad(1) || context->needs_input_grad(2)) {
      std::tie(result[1], result[2]) = ParameterGradients(grad, saved[0], weight, geometry);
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
