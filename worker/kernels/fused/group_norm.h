// GroupNorm of channels-last activations, with no copy that has the channels first.
#pragma once

#include "worker/kernels/fused/activations.h"

namespace vtrain::kernels::fused {

// One pass over [samples * positions, channels]. A group of the tiling is a sample.
struct GroupNormOp {
  enum class Pass : uint8_t {
    // Two sums of each column: of its distance from its first value, which keeps a large mean from
    // swallowing the variance, and of that squared.
    kMoments,
    kForward,
    kGradientSums,  // Those of the bias and of the weight.
    kBackward,
  };

  Tiling tiling;
  Pass pass;
  bool silu;
  In x, grad;
  const float *weight, *bias;
  // Each [samples, 2, channels]: the mean and the scale; and what normalising removes of a
  // gradient.
  const float *statistics, *removed;
  Out result;
  float* sums;  // [teams, 2, channels]

  template <typename Team>
  VT_SHARED void operator()(const Team& team, int64_t number) const {
    using Value = typename Team::Value;
    const Rows rows = tiling.Of(number);
    const int64_t width = tiling.width, own = 2 * rows.group * width;
    team.Each(width, [&](Lanes lanes) VT_SHARED_LAMBDA {
      Value first{}, second{};
      if (pass == Pass::kMoments) {
        const Value pivot = team.Load(x, rows.group * tiling.group_rows * width, lanes);
        for (int64_t at = rows.first * width; at < rows.end * width; at += width) {
          const Value off = team.Load(x, at, lanes) - pivot;
          first += off;
          second += off * off;
        }
      } else {
        const Value mean = team.Load(statistics, own, lanes),
                    scale = team.Load(statistics, own + width, lanes);
        const Value gain = team.Load(weight, 0, lanes), shift = team.Load(bias, 0, lanes);
        const Value offset = removed ? team.Load(removed, own, lanes) : Value{};
        const Value along = removed ? team.Load(removed, own + width, lanes) : Value{};
        for (int64_t at = rows.first * width; at < rows.end * width; at += width) {
          const Value normed = (team.Load(x, at, lanes) - mean) * scale;
          WithSlope<Value> y{normed * gain + shift, Value{} + 1.0F};
          if (silu) y = Activated<Team>(Activation::kSilu, y.value);
          if (!grad.data) {
            team.Store(result, at, lanes, y.value);
            continue;
          }
          const Value g = team.Load(grad, at, lanes) * y.slope;
          first += g;
          second += g * normed;
          if (pass == Pass::kBackward)
            team.Store(result, at, lanes, (g * gain - offset - normed * along) * scale);
        }
      }
      if (!sums) return;
      team.Store(sums, 2 * number * width, lanes, first);
      team.Store(sums, (2 * number + 1) * width, lanes, second);
    });
  }
};

// From the sums of a sample's columns to two numbers for each group of them, which each column
// gets. A row of the tiling is such a group.
struct GroupTotalsOp {
  Tiling tiling;
  int64_t positions;
  float epsilon;
  In x;
  const float* weight;  // With it, the sums are the gradient's.
  const float* sums;    // [samples, 2, channels], as is the result.
  float* result;

  template <typename Team>
  VT_SHARED void operator()(const Team& team, int64_t number) const {
    using Value = typename Team::Value;
    const Rows rows = tiling.Of(number);
    const int64_t channels = tiling.group_rows * tiling.width;
    const auto count = static_cast<float>(positions);
    const float share = 1.0F / (count * static_cast<float>(tiling.width));
    for (int64_t row = rows.first; row < rows.end; ++row) {
      const int64_t column = row % tiling.group_rows * tiling.width,
                    own = 2 * rows.group * channels + column;
      const auto total = [&](Lanes lanes) VT_SHARED_LAMBDA {
        const Value sum = team.Load(sums, own, lanes);
        if (weight) return sum * team.Load(weight, column, lanes);
        return sum + count * team.Load(x, rows.group * positions * channels + column, lanes);
      };
      Value first{}, second{};
      team.Each(tiling.width, [&](Lanes lanes) VT_SHARED_LAMBDA { first += total(lanes); });
      const float mean = team.Sum(first) * share;
      team.Each(tiling.width, [&](Lanes lanes) VT_SHARED_LAMBDA {
        const Value sum = team.Load(sums, own, lanes),
                    other = team.Load(sums, own + channels, lanes);
        const Value off = team.Within(total(lanes) / count - mean, lanes);
        second += weight ? other * team.Load(weight, column, lanes)
                         : other - sum * sum / count + count * off * off;
      });
      const float spread = team.Sum(second) * share;
      const float scale = weight ? spread : 1.0F / sqrtf((spread < 0 ? 0 : spread) + epsilon);
      team.Each(tiling.width, [&](Lanes lanes) VT_SHARED_LAMBDA {
        team.Store(result, own, lanes, Value{} + mean);
        team.Store(result, own + channels, lanes, Value{} + scale);
      });
    }
  }
};

}  // namespace vtrain::kernels::fused
