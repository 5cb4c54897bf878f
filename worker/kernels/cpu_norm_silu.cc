#include "worker/kernels/cpu_norm_silu.h"

#include <algorithm>
#include <cmath>

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include "worker/kernels/cpu_vector.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr auto kSmallestNorm = static_cast<float>(reference::kSmallestNorm);
// A chunk is the unit of threading and of summing gamma's gradient.
constexpr int64_t kChunkValues = 32768;

// Consecutive positions of the input, each with `channels` values.
struct Rows {
  const float* x;
  const float* gamma;
  int64_t count;
  int64_t channels;
};

VT_INLINE void ForwardRow(const float* x, const float* gamma, int64_t channels, float* y) {
  const float scale =
      std::sqrt(static_cast<float>(channels)) / std::max(Norm(x, channels), kSmallestNorm);
  ForEachVector(channels, [&](int64_t c, int64_t n) VT_INLINE_LAMBDA {
    const Floats u = Load(x + c, n) * scale * Load(gamma + c, n);
    Store(y + c, n, u * Sigmoid(u));
  });
}

VT_INLINE void BackwardRow(const float* x, const float* gamma, int64_t channels, const float* grad,
                           float* grad_x, float* grad_gamma) {
  const float norm = Norm(x, channels);
  const float scale = std::sqrt(static_cast<float>(channels)) / std::max(norm, kSmallestNorm);
  Floats along_x{};
  ForEachVector(channels, [&](int64_t c, int64_t n) VT_INLINE_LAMBDA {
    const Floats normed = Load(x + c, n) * scale;
    const Floats weight = Load(gamma + c, n);
    const Floats u = normed * weight;
    const Floats sigmoid = Sigmoid(u);
    const Floats grad_u = Load(grad + c, n) * sigmoid * (1.0F + u * (1.0F - sigmoid));
    Store(grad_gamma + c, n, Load(grad_gamma + c, n) + grad_u * normed);
    Store(grad_x + c, n, grad_u * weight);
    along_x += grad_u * u;
  });
  // Normalising removes the gradient's component along x, unless the norm was clamped.
  const float removed =
      norm < kSmallestNorm ? 0 : Sum(along_x) * scale / static_cast<float>(channels);
  ForEachVector(channels, [&](int64_t c, int64_t n) VT_INLINE_LAMBDA {
    Store(grad_x + c, n, (Load(grad_x + c, n) - Load(x + c, n) * removed) * scale);
  });
}

VT_VECTORISED void ForwardRows(Rows rows, float* y) {
  for (int64_t i = 0; i < rows.count * rows.channels; i += rows.channels) {
    ForwardRow(rows.x + i, rows.gamma, rows.channels, y + i);
  }
}

VT_VECTORISED void BackwardRows(Rows rows, const float* grad, float* grad_x, float* grad_gamma) {
  for (int64_t i = 0; i < rows.count * rows.channels; i += rows.channels) {
    BackwardRow(rows.x + i, rows.gamma, rows.channels, grad + i, grad_x + i, grad_gamma);
  }
}

class Chunks {
 public:
  Chunks(const at::Tensor& x, const at::Tensor& gamma)
      : all_{x.const_data_ptr<float>(), gamma.const_data_ptr<float>(), x.numel() / gamma.numel(),
             gamma.numel()},
        rows_per_chunk_(std::max<int64_t>(1, kChunkValues / all_.channels)) {}

  int64_t size() const { return (all_.count + rows_per_chunk_ - 1) / rows_per_chunk_; }

  // Calls body(chunk, offset of its first value, its rows) on all threads.
  template <typename Body>
  void ForEach(const Body& body) const {
    at::parallel_for(0, size(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t chunk = begin; chunk < end; ++chunk) {
        const int64_t first = chunk * rows_per_chunk_;
        const int64_t offset = first * all_.channels;
        const int64_t count = std::min(rows_per_chunk_, all_.count - first);
        body(chunk, offset, Rows{all_.x + offset, all_.gamma, count, all_.channels});
      }
    });
  }

 private:
  Rows all_;
  int64_t rows_per_chunk_;
};

struct NormSiluFunction : torch::autograd::Function<NormSiluFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x,
                            const at::Tensor& gamma) {
    context->save_for_backward({x, gamma});
    at::Tensor y = at::empty(x.sizes(), x.options());
    auto* out = y.mutable_data_ptr<float>();
    Chunks(x, gamma).ForEach(
        [&](int64_t /*chunk*/, int64_t offset, Rows rows) { ForwardRows(rows, out + offset); });
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    TORCH_CHECK(!at::GradMode::is_enabled(), "RmsNormSilu has no second derivative on the CPU");
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& x = saved[0];
    const at::Tensor grad = grads[0].contiguous();
    const Chunks chunks(x, saved[1]);
    const at::Tensor grad_x = at::empty(x.sizes(), x.options());
    const at::Tensor grad_gamma = at::zeros({chunks.size(), x.size(-1)}, x.options());
    const auto* in = grad.const_data_ptr<float>();
    auto* out = grad_x.mutable_data_ptr<float>();
    auto* sums = grad_gamma.mutable_data_ptr<float>();
    chunks.ForEach([&](int64_t chunk, int64_t offset, Rows rows) {
      BackwardRows(rows, in + offset, out + offset, sums + chunk * rows.channels);
    });
    return {grad_x, grad_gamma.sum(0)};
  }
};

}  // namespace

at::Tensor CpuRmsNormSilu(const at::Tensor& x, const at::Tensor& gamma) {
  return NormSiluFunction::apply(x.contiguous(), gamma.contiguous());
}

}  // namespace vtrain::kernels
