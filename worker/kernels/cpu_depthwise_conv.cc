#include "worker/kernels/cpu_depthwise_conv.h"

#include <algorithm>
#include <cstdlib>

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include "worker/kernels/cpu_vector.h"

namespace vtrain::kernels {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// sums += a * b, over a run of positions. A step of 0 stays at one position's channels.
VT_VECTORISED void MultiplyAdd(float* sums, int64_t sums_step, const float* a, const float* b,
                               int64_t b_step, int64_t positions, int64_t channels) {
  for (int64_t i = 0; i < positions; ++i, sums += sums_step, a += channels, b += b_step) {
    ForEachVector(channels, [&](int64_t c, int64_t n) __attribute__((always_inline)) {
      Store(sums + c, n, Load(sums + c, n) + Load(a + c, n) * Load(b + c, n));
    });
  }
}

// The positions of an output row at which a tap lies inside the clip, as offsets of values.
struct Run {
  int64_t output = 0;
  int64_t input = 0;
  int64_t positions = 0;
};

// x: [B, T, H, W, C], kernel: [kT, kH, kW, C]. A row is one (b, t, h).
Run RunOf(at::IntArrayRef x, at::IntArrayRef kernel, int64_t row, int64_t tap) {
  const int64_t dt = tap / (kernel[1] * kernel[2]) - kernel[0] / 2;
  const int64_t dh = tap / kernel[2] % kernel[1] - kernel[1] / 2;
  const int64_t dw = tap % kernel[2] - kernel[2] / 2;
  const int64_t t = row / x[2] % x[1] + dt;
  const int64_t h = row % x[2] + dh;
  if (t < 0 || t >= x[1] || h < 0 || h >= x[2] || std::abs(dw) >= x[3]) return {};
  const int64_t first = row * x[3] + std::max<int64_t>(0, -dw);
  return {first * x[4], (first + (dt * x[2] + dh) * x[3] + dw) * x[4], x[3] - std::abs(dw)};
}

int64_t Rows(const at::Tensor& x) { return x.size(0) * x.size(1) * x.size(2); }

at::Tensor Convolve(const at::Tensor& x, const at::Tensor& kernel) {
  const at::Tensor y = at::zeros(x.sizes(), x.options());
  const int64_t channels = x.size(4);
  const auto* in = x.const_data_ptr<float>();
  const auto* weights = kernel.const_data_ptr<float>();
  auto* out = y.mutable_data_ptr<float>();
  at::parallel_for(0, Rows(x), 1, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t tap = 0; tap < kernel.numel() / channels; ++tap) {
        const Run run = RunOf(x.sizes(), kernel.sizes(), row, tap);
        MultiplyAdd(out + run.output, channels, in + run.input, weights + tap * channels, 0,
                    run.positions, channels);
      }
    }
  });
  return y;
}

at::Tensor KernelGradient(const at::Tensor& grad, const at::Tensor& x, at::IntArrayRef kernel) {
  const at::Tensor sums = at::zeros(kernel, x.options());
  const int64_t channels = x.size(4);
  const auto* in = x.const_data_ptr<float>();
  const auto* from = grad.const_data_ptr<float>();
  auto* out = sums.mutable_data_ptr<float>();
  at::parallel_for(0, sums.numel() / channels, 1, [&](int64_t begin, int64_t end) {
    for (int64_t row = 0; row < Rows(x); ++row) {
      for (int64_t tap = begin; tap < end; ++tap) {
        const Run run = RunOf(x.sizes(), kernel, row, tap);
        MultiplyAdd(out + tap * channels, 0, in + run.input, from + run.output, channels,
                    run.positions, channels);
      }
    }
  });
  return sums;
}

struct DepthwiseFunction : torch::autograd::Function<DepthwiseFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x,
                            const at::Tensor& weight) {
    context->save_for_backward({x, weight});
    return Convolve(x, ChannelsLast(weight).contiguous());
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    TORCH_CHECK(!at::GradMode::is_enabled(), "DepthwiseConv3d has no second derivative on the CPU");
    const variable_list saved = context->get_saved_variables();
    const at::Tensor kernel = ChannelsLast(saved[1]);
    const at::Tensor grad = grads[0].contiguous();
    variable_list result(2);
    if (context->needs_input_grad(0))
      result[0] = Convolve(grad, kernel.flip({0, 1, 2}).contiguous());
    if (context->needs_input_grad(1)) {
      result[1] = KernelGradient(grad, saved[0], kernel.sizes()).movedim(3, 0).unsqueeze(1);
    }
    return result;
  }

  static at::Tensor ChannelsLast(const at::Tensor& weight) {
    return weight.squeeze(1).movedim(0, 3);
  }
};

}  // namespace

at::Tensor CpuDepthwiseConv3d(const at::Tensor& x, const at::Tensor& weight) {
  return DepthwiseFunction::apply(x.contiguous(), weight);
}

}  // namespace vtrain::kernels
