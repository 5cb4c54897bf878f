#pragma once

#include <optional>

#include <ATen/ATen.h>
#include <oneapi/dnnl/dnnl.hpp>

#include "worker/kernels/conv_geometry.h"

namespace vtrain::kernels {

// oneDNN's primitives for a convolution of one shape, each made on first use. Tensors are
// contiguous floats: activations [B, T, H, W, C], weights [O, I, kT, kH, kW].
class OneDnnConv {
 public:
  // The calling thread's plan for these shapes, valid until its next call.
  static OneDnnConv& For(at::IntArrayRef input, at::IntArrayRef weight,
                         const ConvGeometry& geometry);

  OneDnnConv(at::IntArrayRef input, at::IntArrayRef weight, const ConvGeometry& geometry);

  at::Tensor Forward(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias);
  at::Tensor InputGradient(const at::Tensor& grad, const at::Tensor& weight);

 private:
  template <typename Primitive>
  struct Kernel {
    explicit Kernel(const Primitive::primitive_desc& chosen) : description(chosen), run(chosen) {}
    Primitive::primitive_desc description;
    Primitive run;
  };

  dnnl::memory::dims input_shape_, weight_shape_, output_shape_;
  dnnl::memory::dims stride_, pad_before_, pad_after_;
  dnnl::memory::desc input_, output_, bias_, plain_weight_, any_weight_;
  dnnl::convolution_forward::primitive_desc forward_description_;
  std::optional<Kernel<dnnl::convolution_forward>> forward_;
  std::optional<Kernel<dnnl::convolution_backward_data>> backward_data_;
};

}  // namespace vtrain::kernels
