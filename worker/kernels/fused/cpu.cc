#include <algorithm>
#include <cstring>
#include <utility>

#include <ATen/Parallel.h>

#include "worker/kernels/cpu_vector.h"
#include "worker/kernels/fused/ops.h"

namespace vtrain::kernels::fused {
namespace {

// A team of one thread, which holds a vector of floats.
template <typename Vector>
struct VectorTeam {
  using Value = Vector;
  static constexpr int kCount = sizeof(Value) / sizeof(float), kRowsAtOnce = 16;

  template <typename Body>
  VT_SHARED void Each(int64_t width, const Body& body) const {
    int64_t first = 0;
    for (; first + kCount <= width; first += kCount) body(Lanes{first, kCount});
    if (first < width) body(Lanes{first, static_cast<int>(width - first)});
  }

  VT_SHARED Value Load(const float* from, int64_t at, Lanes lanes) const {
    Value value{};
    std::memcpy(&value, from + at + lanes.first, lanes.count * sizeof(float));
    return value;
  }
  VT_SHARED Value Load(In from, int64_t at, Lanes lanes) const {
    return Load(static_cast<const float*>(from.data), at, lanes);
  }
  VT_SHARED void Store(float* to, int64_t at, Lanes lanes, const Value& value) const {
    std::memcpy(to + at + lanes.first, &value, lanes.count * sizeof(float));
  }
  VT_SHARED void Store(Out to, int64_t at, Lanes lanes, const Value& value) const {
    Store(static_cast<float*>(to.data), at, lanes, value);
  }

  VT_SHARED Value Within(Value value, Lanes lanes) const {
    for (int i = lanes.count; i < kCount; ++i) value[i] = 0;
    return value;
  }
  VT_SHARED Value SwapPairs(const Value& value) const {
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) VT_SHARED_LAMBDA {
      return __builtin_shufflevector(value, value, (kLane ^ 1)...);
    }(std::make_integer_sequence<int, kCount>());
  }
  VT_SHARED float Sum(const Value& value) const { return kernels::Sum(value); }
  VT_SHARED static Value BySign(const Value& x, const Value& if_negative, const Value& otherwise) {
    return x < 0.0F ? if_negative : otherwise;
  }
  VT_SHARED static Value Exp(const Value& x) { return kernels::Exp(x); }
  VT_SHARED static Value Sqrt(Value x) {
#if __has_builtin(__builtin_elementwise_sqrt)
    return __builtin_elementwise_sqrt(x);
#else
    for (int i = 0; i < kCount; ++i) x[i] = std::sqrt(x[i]);
    return x;
#endif
  }
};

// The op is a copy, so that the compiler knows that no store changes it.
template <typename Vector, typename One>
VT_SHARED void RunTeams(const One& op, int64_t first, int64_t end) {
  const One own = op;
  for (int64_t number = first; number < end; ++number) own(VectorTeam<Vector>(), number);
}

template <typename One>
[[VT_AVX512]] void RunWithAvx512(const One& op, int64_t first, int64_t end) {
  RunTeams<WideFloats>(op, first, end);
}

template <typename One>
[[VT_AVX2]] void RunWithAvx2(const One& op, int64_t first, int64_t end) {
  RunTeams<Floats>(op, first, end);
}

}  // namespace

void RunOnCpu(const Op& op) {
  constexpr int64_t kValuesWorthAThread = 16384;
  std::visit(
      [](const auto& one) {
        const Tiling& tiling = one.tiling;
        const int64_t grain = kValuesWorthAThread / (tiling.team_rows * tiling.width);
        at::parallel_for(0, tiling.teams(), grain, [&](int64_t first, int64_t end) {
          // A vector that is not filled is slow to load.
          if (HasAvx512() && tiling.width % VectorTeam<WideFloats>::kCount == 0)
            return RunWithAvx512(one, first, end);
          HasAvx2() ? RunWithAvx2(one, first, end) : RunTeams<Floats>(one, first, end);
        });
      },
      op);
}

}  // namespace vtrain::kernels::fused
