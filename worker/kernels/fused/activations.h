#pragma once

#include "worker/kernels/activation.h"
#include "worker/kernels/fused/team.h"

namespace vtrain::kernels::fused {

template <typename Value>
struct WithSlope {
  Value value, slope;
};

// The standard normal distribution function, within 1e-7: Abramowitz and Stegun, 7.1.26.
template <typename Team, typename Value>
VT_SHARED WithSlope<Value> NormalShare(const Value& x) {
  const Value t = 1.0F / (1.0F + 0.231641888F * Team::BySign(x, -x, x));
  const Value density = Team::Exp(-0.5F * x * x);
  const Value series =
      (((0.530702715F * t - 0.726576014F) * t + 0.710706871F) * t - 0.142248368F) * t +
      0.127414796F;
  const Value tail = series * t * density;
  return {Team::BySign(x, tail, 1.0F - tail), 0.398942280F * density};
}

// Each is x times a gate. The compiler drops a slope that is not used.
template <typename Team, typename Value>
VT_SHARED WithSlope<Value> Activated(Activation kind, const Value& x) {
  WithSlope<Value> gate;
  if (kind == Activation::kGelu) {
    gate = NormalShare<Team>(x);
  } else {
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    const float linear = kind == Activation::kSilu ? 1.0F : 1.595769122F;
    const float cubic = kind == Activation::kSilu ? 0.0F : 0.0713548163F;
    const Value sigmoid = 1.0F / (1.0F + Team::Exp(-x * (linear + cubic * x * x)));
    gate = {sigmoid, sigmoid * (1.0F - sigmoid) * (linear + 3 * cubic * x * x)};
  }
  return {x * gate.value, gate.value + x * gate.slope};
}

// y = activation(x) * factor, if there is a factor. With `grad`, the gradients in its place.
struct ActivateOp {
  Tiling tiling;
  Activation kind;
  In x, factor, grad;
  int64_t x_stride, factor_stride;
  Out result, grad_factor;

  template <typename Team>
  VT_SHARED void operator()(const Team& team, int64_t number) const {
    using Value = typename Team::Value;
    const Rows rows = tiling.Of(number);
    for (int64_t row = rows.first; row < rows.end; ++row) {
      const int64_t at = row * tiling.width;
      team.Each(tiling.width, [&](Lanes lanes) VT_SHARED_LAMBDA {
        const Value input = team.Load(x, row * x_stride, lanes);
        const Value incoming = grad.data ? team.Load(grad, at, lanes) : Value{};
        const Value times =
            factor.data ? team.Load(factor, row * factor_stride, lanes) : Value{} + 1.0F;
        const WithSlope<Value> y = Activated<Team>(kind, input);
        if (!grad.data) return team.Store(result, at, lanes, y.value * times);
        team.Store(result, at, lanes, incoming * times * y.slope);
        if (factor.data) team.Store(grad_factor, at, lanes, incoming * y.value);
      });
    }
  }
};

// result = x + update * gate, with a gate for each group. With `gate_sums`, x is the gradient, and
// the result is the update's.
struct AddGatedOp {
  Tiling tiling;
  In x, update;
  const float* gate;
  Out result;
  float* gate_sums;  // [teams, width]

  template <typename Team>
  VT_SHARED void operator()(const Team& team, int64_t number) const {
    using Value = typename Team::Value;
    const Rows rows = tiling.Of(number);
    team.Each(tiling.width, [&](Lanes lanes) VT_SHARED_LAMBDA {
      const Value own = team.Load(gate, rows.group * tiling.width, lanes);
      Value sum{};
      for (int64_t at = rows.first * tiling.width; at < rows.end * tiling.width;
           at += tiling.width) {
        const Value first = team.Load(x, at, lanes), second = team.Load(update, at, lanes);
        team.Store(result, at, lanes, gate_sums ? first * own : first + second * own);
        sum += first * second;
      }
      if (gate_sums) team.Store(gate_sums, number * tiling.width, lanes, sum);
    });
  }
};

}  // namespace vtrain::kernels::fused
