// A team of 32 threads. Each takes four columns that lie 32 apart, so that it has four loads under
// way at once, and the warp's are contiguous at any alignment.
#pragma once

#include "worker/kernels/fused/quad.h"
#include "worker/kernels/fused/team.h"

namespace vtrain::kernels::fused {

inline constexpr int kWarpLanes = 32;

// `Stored` is the activations' type. `Hardware` has Exp, and Exchange(value, mask), which gives the
// value of lane `lane ^ mask`.
template <typename Stored, typename Hardware>
struct WarpTeam {
  using Value = Quad;
  static constexpr int kRowsAtOnce = 4;

  int lane;

  template <typename Body>
  VT_SHARED void Each(int64_t width, const Body& body) const {
    constexpr int kColumns = Quad::kCount * kWarpLanes;
    VT_NOT_UNROLLED
    for (int64_t first = 0; first < width; first += kColumns) {
      const int columns = width - first < kColumns ? static_cast<int>(width - first) : kColumns;
      body(Lanes{first + lane, (columns - lane + kWarpLanes - 1) / kWarpLanes});
    }
  }

  template <typename Type>
  VT_SHARED Quad Load(const Type* from, int64_t at, Lanes lanes) const {
    // A conversion waits for its load, so all loads come first.
    Type loaded[Quad::kCount] = {};
    for (int i = 0; i < Quad::kCount; ++i) {
      if (i < lanes.count) loaded[i] = from[at + lanes.first + i * kWarpLanes];
    }
    return Quad::Of([&](int i) { return static_cast<float>(loaded[i]); });
  }
  VT_SHARED Quad Load(In from, int64_t at, Lanes lanes) const {
    return Load(static_cast<const Stored*>(from.data), at, lanes);
  }
  template <typename Type>
  VT_SHARED void Store(Type* to, int64_t at, Lanes lanes, const Quad& value) const {
    for (int i = 0; i < Quad::kCount; ++i) {
      if (i < lanes.count) to[at + lanes.first + i * kWarpLanes] = static_cast<Type>(value.at[i]);
    }
  }
  VT_SHARED void Store(Out to, int64_t at, Lanes lanes, const Quad& value) const {
    Store(static_cast<Stored*>(to.data), at, lanes, value);
  }

  VT_SHARED Quad Within(const Quad& value, Lanes lanes) const {
    return Quad::Of([&](int i) { return i < lanes.count ? value.at[i] : 0.0F; });
  }
  VT_SHARED Quad SwapPairs(const Quad& value) const {
    return Quad::Of([&](int i) { return Hardware::Exchange(value.at[i], 1); });
  }
  VT_SHARED float Sum(const Quad& value) const {
    float sum = (value.at[0] + value.at[1]) + (value.at[2] + value.at[3]);
    for (int mask = kWarpLanes / 2; mask > 0; mask /= 2) sum += Hardware::Exchange(sum, mask);
    return sum;
  }
  VT_SHARED static Quad BySign(const Quad& x, const Quad& if_negative, const Quad& otherwise) {
    return Quad::Of([&](int i) { return x.at[i] < 0 ? if_negative.at[i] : otherwise.at[i]; });
  }
  VT_SHARED static Quad Exp(const Quad& x) {
    return Quad::Of([&](int i) { return Hardware::Exp(x.at[i]); });
  }
  VT_SHARED static Quad Sqrt(const Quad& x) {
    return Quad::Of([&](int i) { return sqrtf(x.at[i]); });
  }
};

}  // namespace vtrain::kernels::fused
