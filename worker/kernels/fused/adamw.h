#pragma once

#include "worker/kernels/fused/team.h"

namespace vtrain::kernels::fused {

// Scales the gradient, takes AdamW's step and moves the average, in one pass.
struct AdamWOp {
  Tiling tiling;  // The last row may be short.
  int64_t count;
  float gradient_factor, kept_weight, step_size;
  float beta1_rest, beta2, beta2_rest, root_correction, epsilon, average_weight;
  const float* gradients;
  float *values, *first_moment, *second_moment, *average;  // There may be no average.

  template <typename Team>
  VT_SHARED void operator()(const Team& team, int64_t number) const {
    using Value = typename Team::Value;
    const Rows rows = tiling.Of(number);
    const int64_t at = rows.first * tiling.width, end = rows.end * tiling.width;
    team.Each((end < count ? end : count) - at, [&](Lanes lanes) VT_SHARED_LAMBDA {
      const Value g = team.Load(gradients, at, lanes) * gradient_factor;
      Value first = team.Load(first_moment, at, lanes);
      first += beta1_rest * (g - first);
      const Value second = beta2 * team.Load(second_moment, at, lanes) + beta2_rest * g * g;
      const Value value = kept_weight * team.Load(values, at, lanes) -
                          step_size * first / (Team::Sqrt(second) * root_correction + epsilon);
      team.Store(first_moment, at, lanes, first);
      team.Store(second_moment, at, lanes, second);
      team.Store(values, at, lanes, value);
      if (!average) return;
      const Value before = team.Load(average, at, lanes);
      team.Store(average, at, lanes,
                 average_weight == 1 ? value : before + average_weight * (value - before));
    });
  }
};

}  // namespace vtrain::kernels::fused
