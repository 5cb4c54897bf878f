// A norm of each row, with its weight and bias, and then SiLU or a rotary embedding.
#pragma once

#include "worker/kernels/fused/activations.h"

namespace vtrain::kernels::fused {

// With `grad`, it writes x's gradient in the result's place, and sums for the parameters'.
struct RowNormOp {
  Tiling tiling;
  bool centred, silu;
  float epsilon, least_variance;
  In x, grad;
  const float *weight, *bias;  // [groups, width]. There may be no bias.
  // [tokens, head_width], or null. A row's token is its number modulo `tokens`.
  const float *cos, *signed_sin;
  int64_t tokens, head_width;
  Out result;
  float* sums;  // [teams, 2, width]: for the weight and the bias. Null if neither is trained.

  // What backward keeps of a row between its two passes.
  struct Row {
    float mean, scale;
    bool clamped;
    float offset, along;  // The parts of the gradient that normalising removes.
  };

  template <typename Team>
  VT_SHARED void operator()(const Team& team, int64_t number) const {
    // Rows go in blocks, so that the parameters' sums pass through memory once for each.
    constexpr int64_t kBlock = Team::kRowsAtOnce;
    const Rows rows = tiling.Of(number);
    for (int64_t first = rows.first; first < rows.end; first += kBlock) {
      const int64_t count = rows.end - first < kBlock ? rows.end - first : kBlock;
      Row block[kBlock];
      for (int64_t i = 0; i < count; ++i) block[i] = Measure(team, first + i);
      for (int64_t i = 0; i < count; ++i) Apply(team, first + i, rows.group, block[i]);
      if (grad.data)
        Finish(team, {rows.group, first, first + count}, block, number, first == rows.first);
    }
  }

  template <typename Team>
  VT_SHARED Row Measure(const Team& team, int64_t row) const {
    using Value = typename Team::Value;
    const int64_t at = row * tiling.width;
    const float share = 1.0F / static_cast<float>(tiling.width);
    float mean = 0;
    if (centred) {
      Value sum{};
      team.Each(tiling.width,
                [&](Lanes lanes) VT_SHARED_LAMBDA { sum += team.Load(x, at, lanes); });
      mean = team.Sum(sum) * share;
    }
    Value squares{};
    team.Each(tiling.width, [&](Lanes lanes) VT_SHARED_LAMBDA {
      const Value off = team.Within(team.Load(x, at, lanes) - mean, lanes);
      squares += off * off;
    });
    const float variance = team.Sum(squares) * share + epsilon;
    const bool clamped = variance < least_variance;
    return {mean, 1.0F / sqrtf(clamped ? least_variance : variance), clamped, 0, 0};
  }

  // Backward leaves the gradient of `normed * weight + bias` in the result, for Finish.
  template <typename Team>
  VT_SHARED void Apply(const Team& team, int64_t row, int64_t group, Row& known) const {
    using Value = typename Team::Value;
    const int64_t turn = cos ? row % tokens * head_width : 0;
    Value offset{}, along{};
    for (int64_t head = 0; head < tiling.width; head += head_width) {
      const int64_t at = row * tiling.width + head, own = group * tiling.width + head;
      team.Each(head_width, [&](Lanes lanes) VT_SHARED_LAMBDA {
        const Value normed = (team.Load(x, at, lanes) - known.mean) * known.scale;
        const Value gain = team.Load(weight, own, lanes);
        Value y = bias ? normed * gain + team.Load(bias, own, lanes) : normed * gain;
        if (!grad.data) {
          if (silu) y = Activated<Team>(Activation::kSilu, y).value;
          if (cos)
            y = y * team.Load(cos, turn, lanes) +
                team.SwapPairs(y) * team.Load(signed_sin, turn, lanes);
          return team.Store(result, at, lanes, y);
        }
        Value g = team.Load(grad, at, lanes);
        if (cos)
          g = g * team.Load(cos, turn, lanes) +
              team.SwapPairs(g * team.Load(signed_sin, turn, lanes));
        if (silu) g *= Activated<Team>(Activation::kSilu, y).slope;
        team.Store(result, at, lanes, g);
        offset += g * gain;
        along += g * gain * normed;
      });
    }
    if (!grad.data) return;
    const float share = 1.0F / static_cast<float>(tiling.width);
    if (centred) known.offset = team.Sum(offset) * share;
    if (!known.clamped) known.along = team.Sum(along) * share;
  }

  // Each lane reads only what it has stored itself.
  template <typename Team>
  VT_SHARED void Finish(const Team& team, Rows rows, const Row* known, int64_t number,
                        bool starts) const {
    using Value = typename Team::Value;
    for (int64_t head = 0; head < tiling.width; head += head_width) {
      const int64_t of_weight = 2 * number * tiling.width + head,
                    of_bias = of_weight + tiling.width;
      team.Each(head_width, [&](Lanes lanes) VT_SHARED_LAMBDA {
        const Value gain = team.Load(weight, rows.group * tiling.width + head, lanes);
        Value weight_sum = sums && !starts ? team.Load(sums, of_weight, lanes) : Value{};
        Value bias_sum = sums && !starts ? team.Load(sums, of_bias, lanes) : Value{};
        for (int64_t i = 0; i < rows.end - rows.first; ++i) {
          const int64_t at = (rows.first + i) * tiling.width + head;
          const Value normed = (team.Load(x, at, lanes) - known[i].mean) * known[i].scale;
          const Value g = team.Load(In{result.data}, at, lanes);
          weight_sum += g * normed;
          bias_sum += g;
          team.Store(result, at, lanes,
                     (g * gain - known[i].offset - normed * known[i].along) * known[i].scale);
        }
        if (!sums) return;
        team.Store(sums, of_weight, lanes, weight_sum);
        team.Store(sums, of_bias, lanes, bias_sum);
      });
    }
  }
};

}  // namespace vtrain::kernels::fused
