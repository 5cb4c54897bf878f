// A team of 32 threads, each of which holds one float.
#pragma once

#include "worker/kernels/fused/team.h"

namespace vtrain::kernels::fused {

inline constexpr int kWarpLanes = 32;

// `Stored` is the activations' type. `Hardware` has Exp, and Exchange(value, mask), which gives the
// value of lane `lane ^ mask`.
template <typename Stored, typename Hardware>
struct WarpTeam {
  using Value = float;

  int lane;

  template <typename Body>
  VT_SHARED void Each(int64_t width, const Body& body) const {
    for (int64_t first = lane; first < width + lane; first += kWarpLanes)
      body(Lanes{first, first < width ? 1 : 0});
  }

  VT_SHARED float Load(const float* from, int64_t at, Lanes lanes) const {
    return lanes.count > 0 ? from[at + lanes.first] : 0;
  }
  VT_SHARED float Load(In from, int64_t at, Lanes lanes) const {
    return lanes.count > 0
               ? static_cast<float>(static_cast<const Stored*>(from.data)[at + lanes.first])
               : 0;
  }
  VT_SHARED void Store(float* to, int64_t at, Lanes lanes, float value) const {
    if (lanes.count > 0) to[at + lanes.first] = value;
  }
  VT_SHARED void Store(Out to, int64_t at, Lanes lanes, float value) const {
    if (lanes.count > 0)
      static_cast<Stored*>(to.data)[at + lanes.first] = static_cast<Stored>(value);
  }

  VT_SHARED float Within(float value, Lanes lanes) const { return lanes.count > 0 ? value : 0; }
  VT_SHARED float SwapPairs(float value) const { return Hardware::Exchange(value, 1); }
  VT_SHARED float Sum(float value) const {
    for (int mask = kWarpLanes / 2; mask > 0; mask /= 2) value += Hardware::Exchange(value, mask);
    return value;
  }
  VT_SHARED static float Exp(float x) { return Hardware::Exp(x); }
  VT_SHARED static float Sqrt(float x) { return sqrtf(x); }
};

}  // namespace vtrain::kernels::fused
