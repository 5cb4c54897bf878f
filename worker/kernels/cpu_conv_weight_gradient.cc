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

constexpr int64_t kTileInputs = 6;
constexpr int64_t kChunkFloats = 4096;

// A panel's outputs at one position, or the sums of one input. Each is two registers, of AVX2 or of
// AVX-512, so a tile keeps twelve sums under way.
constexpr int64_t kNarrow = 16, kWide = 32;
using NarrowOutputs = float __attribute__((vector_size(kNarrow * sizeof(float))));
using WideOutputs = float __attribute__((vector_size(kWide * sizeof(float))));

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
  const float* panel;
  float* sums;  // [inputs, outputs of a panel]
};

template <typename Outputs, int kInputs>
VT_INLINE void AccumulateTile(const TapWork& work, int64_t first_input) {
  constexpr int64_t kOutputs = sizeof(Outputs) / sizeof(float);
  Outputs tile[kInputs] = {};
  for (const Run* run = work.runs; run != work.runs_end; ++run) {
    const float* x = run->x + first_input;
    for (int64_t position = run->first; position < run->first + run->count; ++position) {
      Outputs grad;
      std::memcpy(&grad, work.panel + position * kOutputs, sizeof(grad));
#pragma GCC unroll 6
      for (int i = 0; i < kInputs; ++i) tile[i] += x[i] * grad;
      x += work.x_step;
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < kInputs; ++i) {
    float* to = work.sums + (first_input + i) * kOutputs;
    Outputs sum;
    std::memcpy(&sum, to, sizeof(sum));
    sum += tile[i];
    std::memcpy(to, &sum, sizeof(sum));
  }
}

template <typename Outputs>
VT_INLINE void AccumulateTap(const TapWork& work) {
  int64_t i = 0;
  // Two tiles of four keep the multipliers busier than one of six and one of two.
  for (; work.inputs - i >= kTileInputs && work.inputs - i != 8; i += kTileInputs) {
    AccumulateTile<Outputs, kTileInputs>(work, i);
  }
  for (; work.inputs - i >= 4; i += 4) AccumulateTile<Outputs, 4>(work, i);
  for (; work.inputs - i >= 3; i += 3) AccumulateTile<Outputs, 3>(work, i);
  for (; i < work.inputs; ++i) AccumulateTile<Outputs, 1>(work, i);
}

VT_VECTORISED_WIDE void AccumulateNarrowTap(TapWork work) { AccumulateTap<NarrowOutputs>(work); }
[[VT_AVX512]] void AccumulateWideTap(TapWork work) { AccumulateTap<WideOutputs>(work); }

// Copies `width` outputs of each position to rows of `panel_outputs`, and adds them to `bias_sum`
// if that is given.
VT_VECTORISED_WIDE void PackPanel(const float* grad, int64_t outputs, int64_t width,
                                  int64_t positions, int64_t panel_outputs, float* panel,
                                  float* bias_sum) {
  for (int64_t first = 0; first < panel_outputs; first += kNarrow) {
    const int64_t count = std::clamp<int64_t>(width - first, 0, kNarrow);
    NarrowOutputs sum{};
    for (int64_t position = 0; position < positions; ++position) {
      NarrowOutputs packed{};
      const float* from = grad + position * outputs + first;
      if (count == kNarrow) {
        std::memcpy(&packed, from, sizeof(packed));
      } else {
        std::memcpy(&packed, from, count * sizeof(float));
      }
      std::memcpy(panel + position * panel_outputs + first, &packed, sizeof(packed));
      sum += packed;
    }
    for (int64_t i = 0; bias_sum != nullptr && i < count; ++i) bias_sum[first + i] += sum[i];
  }
}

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
        panel_outputs_(HasAvx512() && outputs_ % kWide == 0 ? kWide : kNarrow),
        panels_((outputs_ + panel_outputs_ - 1) / panel_outputs_),
        rows_(grad.size(0) * out_[0] * out_[1]),
        rows_per_chunk_(std::max<int64_t>(1, kChunkFloats / panel_outputs_ / out_[2])),
        weight_(at::empty({outputs_, inputs_, kernel[0], kernel[1], kernel[2]}, x.options())),
        sums_(at::empty({panels_, taps_, inputs_, panel_outputs_}, x.options())),
        bias_(at::zeros({panels_ * panel_outputs_}, x.options())) {}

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
    auto* sums = sums_.data_ptr<float>();
    const int64_t task_sums = inputs_ * panel_outputs_;
    std::fill(sums + first_task * task_sums, sums + end_task * task_sums, 0.0F);
    const auto accumulate = panel_outputs_ == kWide ? AccumulateWideTap : AccumulateNarrowTap;
    const at::Tensor panel = at::empty({rows_per_chunk_, out_[2], panel_outputs_}, sums_.options());
    std::vector<std::vector<Run>> runs(taps_);
    for (int64_t row = 0; row < rows_; row += rows_per_chunk_) {
      const int64_t rows = std::min(rows_per_chunk_, rows_ - row);
      FindRuns(row, rows, runs);
      for (int64_t task = first_task; task < end_task; ++task) {
        const int64_t tap = task % taps_;
        const int64_t first_output = task / taps_ * panel_outputs_;
        if (tap == 0 || task == first_task) {
          PackPanel(grad_ + row * out_[2] * outputs_ + first_output, outputs_,
                    std::min(panel_outputs_, outputs_ - first_output), rows * out_[2],
                    panel_outputs_, panel.data_ptr<float>(),
                    tap == 0 ? bias_.data_ptr<float>() + first_output : nullptr);
        }
        if (runs[tap].empty()) continue;
        accumulate({runs[tap].data(), runs[tap].data() + runs[tap].size(),
                    geometry_.stride[2] * inputs_, inputs_, panel.data_ptr<float>(),
                    sums + task * task_sums});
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
        sums_.const_data_ptr<float>() + (panel * taps_ * inputs_ + input) * panel_outputs_;
    auto* to =
        weight_.mutable_data_ptr<float>() + (panel * panel_outputs_ * inputs_ + input) * taps_;
    for (int64_t o = 0; o < std::min(panel_outputs_, outputs_ - panel * panel_outputs_); ++o) {
      for (int64_t tap = 0; tap < taps_; ++tap) {
        to[o * inputs_ * taps_ + tap] = from[tap * inputs_ * panel_outputs_ + o];
      }
    }
  }

  const float* grad_;
  const float* x_;
  Triple out_, in_, kernel_;
  ConvGeometry geometry_;
  int64_t inputs_, outputs_, taps_, panel_outputs_, panels_, rows_, rows_per_chunk_;
  at::Tensor weight_, sums_, bias_;
};

}  // namespace

std::pair<at::Tensor, at::Tensor> CpuConvParameterGradients(const at::Tensor& grad,
                                                            const at::Tensor& x, Triple kernel,
                                                            const ConvGeometry& geometry) {
  return WeightGradient(grad, x, kernel, geometry).Compute();
}

}  // namespace vtrain::kernels
