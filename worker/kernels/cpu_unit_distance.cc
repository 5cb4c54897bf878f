#include "worker/kernels/cpu_unit_distance.h"

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include "worker/kernels/cpu_vector.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr auto kEpsilon = static_cast<float>(reference::kUnitEpsilon);
constexpr int64_t kRowsForThread = 256;

// Each position of `a` and of `b` is a row of `channels` values.
struct Operands {
  const float *a, *b, *weight;
  int64_t channels;
};

Operands OperandsOf(const at::Tensor& a, const at::Tensor& b, const at::Tensor& weight) {
  return {a.const_data_ptr<float>(), b.const_data_ptr<float>(), weight.const_data_ptr<float>(),
          weight.numel()};
}

VT_INLINE float Distance(const Operands& in, int64_t row) {
  const float* a = in.a + row * in.channels;
  const float* b = in.b + row * in.channels;
  const float a_scale = 1 / (Norm(a, in.channels) + kEpsilon);
  const float b_scale = 1 / (Norm(b, in.channels) + kEpsilon);
  Floats sum{};
  ForEachVector(in.channels, [&](int64_t c, int64_t n) VT_INLINE_LAMBDA {
    const Floats difference = Load(a + c, n) * a_scale - Load(b + c, n) * b_scale;
    sum += difference * difference * Load(in.weight + c, n);
  });
  return Sum(sum);
}

VT_INLINE void GradientOfA(const Operands& in, int64_t row, float grad, float* out) {
  const float* a = in.a + row * in.channels;
  const float* b = in.b + row * in.channels;
  const float a_norm = Norm(a, in.channels);
  const float a_scale = 1 / (a_norm + kEpsilon);
  const float b_scale = 1 / (Norm(b, in.channels) + kEpsilon);
  Floats along_a{};
  ForEachVector(in.channels, [&](int64_t c, int64_t n) VT_INLINE_LAMBDA {
    const Floats unit = Load(a + c, n) * a_scale;
    const Floats of_unit = (unit - Load(b + c, n) * b_scale) * Load(in.weight + c, n) * (2 * grad);
    Store(out + c, n, of_unit);
    along_a += of_unit * unit;
  });
  const float removed = a_norm == 0 ? 0 : Sum(along_a) / a_norm;
  ForEachVector(in.channels, [&](int64_t c, int64_t n) VT_INLINE_LAMBDA {
    Store(out + c, n, (Load(out + c, n) - Load(a + c, n) * removed) * a_scale);
  });
}

VT_VECTORISED void Distances(Operands in, int64_t begin, int64_t end, float* distances) {
  for (int64_t row = begin; row < end; ++row) distances[row] = Distance(in, row);
}

VT_VECTORISED void GradientsOfA(Operands in, int64_t begin, int64_t end, const float* grad,
                                float* gradients) {
  for (int64_t row = begin; row < end; ++row) {
    GradientOfA(in, row, grad[row], gradients + row * in.channels);
  }
}

struct UnitDistanceFunction : torch::autograd::Function<UnitDistanceFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& a, const at::Tensor& b,
                            const at::Tensor& weight) {
    context->save_for_backward({a, b, weight});
    at::Tensor distances = at::empty(a.sizes().slice(0, a.dim() - 1), a.options());
    const Operands operands = OperandsOf(a, b, weight);
    auto* out = distances.mutable_data_ptr<float>();
    at::parallel_for(0, distances.numel(), kRowsForThread,
                     [&](int64_t begin, int64_t end) { Distances(operands, begin, end, out); });
    return distances;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    TORCH_CHECK(!at::GradMode::is_enabled(), "UnitDistance has no second derivative on the CPU");
    const variable_list saved = context->get_saved_variables();
    const at::Tensor grad = grads[0].contiguous();
    const auto* in = grad.const_data_ptr<float>();
    variable_list result(3);
    for (const size_t side : {0, 1}) {
      if (!context->needs_input_grad(side)) continue;
      // The distance is symmetric.
      const Operands operands = OperandsOf(saved[side], saved[1 - side], saved[2]);
      result[side] = at::empty(saved[side].sizes(), grad.options());
      auto* out = result[side].mutable_data_ptr<float>();
      at::parallel_for(0, grad.numel(), kRowsForThread, [&](int64_t begin, int64_t end) {
        GradientsOfA(operands, begin, end, in, out);
      });
    }
    return result;
  }
};

}  // namespace

at::Tensor CpuUnitDistance(const at::Tensor& a, const at::Tensor& b, const at::Tensor& weight) {
  return UnitDistanceFunction::apply(a.contiguous(), b.contiguous(), weight.contiguous());
}

}  // namespace vtrain::kernels
