// For each tap of the kernel, the gradient is the matrix product of the inputs under that tap with
// the output gradient, summed over positions. Positions are taken a chunk at a time, with the
// gradient packed into a panel that stays in the L1 cache while tiles of the result sit in
// registers.
#include "worker/kernels/cpu_conv_weight_gradient.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include <ATen/Parallel.h>

#include "worker/kernels/cpu_vector.h"

namespace vtrain::kernels {
namespace {

// A tile of 6 x 16 sums fills twelve of AVX2's sixteen registers.
constexpr int64_t kTileInputs = 6;
constexpr int64_t kPanelOutputs = 16;
constexpr int64_t kChunkPositions = 256;

// The outputs of one position, or the sums of one input.
using Outputs = float __attribute__((vector_size(kPanelOutputs * sizeof(float))));

// Consecutive positions of one output row, whose inputs under a tap are all inside the clip.
struct Run {
  const float* x;
  int64_t first;  // In the panel.
  int64_t count;
};

struct TapWork {
  const Run* runs;
  const Run* runs_end;
  int64_t x_step;  // Between the inputs of consecutive positions.
  int64_t inputs;
  const Outputs* panel;
  Outputs* sums;  // [inputs]
};

template <int kInputs>
VT_INLINE void AccumulateTile(const TapWork& work, int64_t first_input) {
  Outputs tile[kInputs] = {};
  for (const Run* run = work.runs; run != work.runs_end; ++run) {
    const float* x = run->x + first_input;
    for (int64_t position = run->first; position < run->first + run->count; ++position) {
      const Outputs grad = work.panel[position];
#pragma GCC unroll 6
      for (int i = 0; i < kInputs; ++i) tile[i] += x[i] * grad;
      x += work.x_step;
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < kInputs; ++i) work.sums[first_input + i] += tile[i];
}

VT_VECTORISED_WIDE void AccumulateTap(TapWork work) {
  int64_t i = 0;
  // Two tiles of four keep the multipliers busier than one of six and one of two.
  for (; work.inputs - i >= kTileInputs && work.inputs - i != 8; i += kTileInputs) {
    AccumulateTile<kTileInputs>(work, i);
  }
  for (; work.inputs - i >= 4; i += 4) AccumulateTile<4>(work, i);
  for (; work.inputs - i >= 3; i += 3) AccumulateTile<3>(work, i);
  for (; i < work.inputs; ++i) AccumulateTile<1>(work, i);
}

// Copies `width` outputs of each position, and adds them to `bias_sum` if that is given.
VT_VECTORISED_WIDE void PackPanel(const float* grad, int64_t outputs, int64_t width,
                                  int64_t positions, Outputs* panel, Outputs* bias_sum) {
  Outputs sum{};
  for (int64_t position = 0; position < positions; ++position) {
    Outputs& packed = panel[position];
    if (width == kPanelOutputs) {
      std::memcpy(&packed, grad, sizeof(packed));
    } else {
      packed = Outputs{};
      std::memcpy(&packed, grad, width * sizeof(float));
    }
    sum += packed;
    grad += outputs;
  }
  if (bias_sum != nullptr) *bias_sum += sum;
}

// LibTorch aligns CPU memory to 64 bytes, as Outputs needs.
Outputs* AsOutputs(const at::Tensor& tensor) { return static_cast<Outputs*>(tensor.data_ptr()); }

class WeightGradient {
 public:
  WeightGradient(const at::Tensor& grad, const at::Tensor& x, Triple kernel,
                 const ConvGeometry& geometry)
      : grad_(grad.const_data_ptr<float>()),
        x_(x.const_data_ptr<float>()),
        out_{grad.size(1), grad.size(2), grad.size(3)},
        in_{x.size(1), x.size(2), x.size(3)},
        kernel_(kernel),
        geometry_(geometry),
        inputs_(x.size(4)),
        outputs_(grad.size(4)),
        taps_(c10::multiply_integers(kernel)),
        panels_((outputs_ + kPanelOutputs - 1) / kPanelOutputs),
        rows_(grad.size(0) * out_[0] * out_[1]),
        rows_per_chunk_(std::max<int64_t>(1, kChunkPositions / out_[2])),
        weight_(at::empty({outputs_, inputs_, kernel[0], kernel[1], kernel[2]}, x.options())),
        sums_(at::empty({panels_, taps_, inputs_, kPanelOutputs}, x.options())),
        bias_(at::zeros({panels_ * kPanelOutputs}, x.options())) {}

  std::pair<at::Tensor, at::Tensor> Compute() const {
    // A task is one tap of one panel, over all positions, so no two threads add to the same sum.
    at::parallel_for(0, panels_ * taps_, 1, [&](int64_t begin, int64_t end) { Sum(begin, end); });
    at::parallel_for(0, panels_ * inputs_, 64, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) Unpack(i / inputs_, i % inputs_);
    });
    return {weight_, bias_.narrow(0, 0, outputs_)};
  }

 private:
  void Sum(int64_t first_task, int64_t end_task) const {
    Outputs* sums = AsOutputs(sums_);
    std::fill(sums + first_task * inputs_, sums + end_task * inputs_, Outputs{});
    const at::Tensor panel = at::empty({rows_per_chunk_, out_[2], kPanelOutputs}, sums_.options());
    std::vector<std::vector<Run>> runs(taps_);
    for (int64_t row = 0; row < rows_; row += rows_per_chunk_) {
      const int64_t rows = std::min(rows_per_chunk_, rows_ - row);
      FindRuns(row, rows, runs);
      for (int64_t task = first_task; task < end_task; ++task) {
        const int64_t tap = task % taps_;
        const int64_t first_output = task / taps_ * kPanelOutputs;
        if (tap == 0 || task == first_task) {
          PackPanel(grad_ + row * out_[2] * outputs_ + first_output, outputs_,
                    std::min(kPanelOutputs, outputs_ - first_output), rows * out_[2],
                    AsOutputs(panel), tap == 0 ? AsOutputs(bias_) + task / taps_ : nullptr);
        }
        if (runs[tap].empty()) continue;
        AccumulateTap({runs[tap].data(), runs[tap].data() + runs[tap].size(),
                       geometry_.stride[2] * inputs_, inputs_, AsOutputs(panel),
                       sums + task * inputs_});
      }
    }
  }

  int64_t InputIndex(int axis, int64_t output, int64_t offset) const {
    return output * geometry_.stride[axis] + offset - geometry_.pad_before[axis];
  }

  // Lists each tap's runs in a chunk of output rows.
  void FindRuns(int64_t first_row, int64_t rows, std::vector<std::vector<Run>>& runs) const {
    for (std::vector<Run>& of_tap : runs) of_tap.clear();
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t frame = (first_row + row) / out_[1];
      const int64_t clip = frame / out_[0];
      const int64_t top = InputIndex(1, (first_row + row) % out_[1], 0);
      const int64_t earliest = InputIndex(0, frame % out_[0], 0);
      for (int64_t t = std::max<int64_t>(earliest, 0); t < std::min(earliest + kernel_[0], in_[0]);
           ++t) {
        for (int64_t h = std::max<int64_t>(top, 0); h < std::min(top + kernel_[1], in_[1]); ++h) {
          AddRuns(x_ + ((clip * in_[0] + t) * in_[1] + h) * in_[2] * inputs_, row * out_[2],
                  &runs[((t - earliest) * kernel_[1] + h - top) * kernel_[2]]);
        }
      }
    }
  }

  // Pairs an input row with an output row, for each tap along the width.
  void AddRuns(const float* x_row, int64_t row_start, std::vector<Run>* runs) const {
    for (int64_t tap = 0; tap < kernel_[2]; ++tap) {
      int64_t begin = 0;
      int64_t end = out_[2];
      while (begin < end && InputIndex(2, begin, tap) < 0) ++begin;
      while (begin < end && InputIndex(2, end - 1, tap) >= in_[2]) --end;
      if (begin == end) continue;
      runs[tap].push_back(
          {x_row + InputIndex(2, begin, tap) * inputs_, row_start + begin, end - begin});
    }
  }

  void Unpack(int64_t panel, int64_t input) const {
    const auto* from =
        sums_.const_data_ptr<float>() + (panel * taps_ * inputs_ + input) * kPanelOutputs;
    auto* to =
        weight_.mutable_data_ptr<float>() + (panel * kPanelOutputs * inputs_ + input) * taps_;
    for (int64_t o = 0; o < std::min(kPanelOutputs, outputs_ - panel * kPanelOutputs); ++o) {
      for (int64_t tap = 0; tap < taps_; ++tap) {
        to[o * inputs_ * taps_ + tap] = from[tap * inputs_ * kPanelOutputs + o];
      }
    }
  }

  const float* grad_;
  const float* x_;
  Triple out_, in_, kernel_;
  ConvGeometry geometry_;
  int64_t inputs_, outputs_, taps_, panels_, rows_, rows_per_chunk_;
  at::Tensor weight_, sums_, bias_;
};

}  // namespace

std::pair<at::Tensor, at::Tensor> CpuConvParameterGradients(const at::Tensor& grad,
                                                            const at::Tensor& x, Triple kernel,
                                                            const ConvGeometry& geometry) {
  return WeightGradient(grad, x, kernel, geometry).Compute();
}

}  // namespace vtrain::kernels
