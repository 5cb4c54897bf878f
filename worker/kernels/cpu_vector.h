// Eight floats at a time, in the compiler's portable vector types.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

// Compiles a function for AVX2 and for plain x86-64; the loader picks one. What it calls must be
// VT_INLINE to share its instruction set. Clang fails to emit constructors that only such a
// function uses, so keep to plain pointers inside.
#define VT_VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
// The same, and also for AVX-512.
#define VT_VECTORISED_WIDE \
  __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#define VT_INLINE [[gnu::always_inline]] inline
#define VT_INLINE_LAMBDA __attribute__((always_inline))

// Vectors never cross a real call, so their calling convention does not matter.
#pragma GCC diagnostic ignored "-Wpsabi"

namespace vtrain::kernels {

inline constexpr int64_t kLanes = 8;
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Ints = int32_t __attribute__((vector_size(kLanes * sizeof(int32_t))));

// Lanes from `count` on are zero.
VT_INLINE Floats Load(const float* from, int64_t count) {
  Floats v{};
  std::memcpy(&v, from, count * sizeof(float));
  return v;
}

VT_INLINE void Store(float* to, int64_t count, Floats v) {
  std::memcpy(to, &v, count * sizeof(float));
}

VT_INLINE float Sum(Floats v) {
  return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
}

// Within 2e-7 relative. Arguments are limited to +-80, which keeps results clear of denormals.
VT_INLINE Floats Exp(Floats x) {
  const Floats limit = Floats{} + 80.0F;
  x = x > limit ? limit : x;
  x = x < -limit ? -limit : x;
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  constexpr float kRound = 12582912.0F;
  const Floats shifted = x * 1.44269504F + kRound;
  const Floats n = shifted - kRound;
  const Floats r = x - n * 0.693359375F + n * 2.12194440e-4F;  // x - n ln 2, in two parts
  Floats series = r * (1.0F / 720) + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 0.5F;
  series = series * r + 1.0F;
  series = series * r + 1.0F;
  return series * __builtin_bit_cast(Floats, (__builtin_bit_cast(Ints, shifted) + 127) << 23);
}

VT_INLINE Floats Sigmoid(Floats x) { return 1.0F / (1.0F + Exp(-x)); }

// Calls body(offset, count) over [0, size), with a constant count of kLanes but for a last piece.
template <typename Body>
VT_INLINE void ForEachVector(int64_t size, const Body& body) {
  int64_t offset = 0;
  for (; offset + kLanes <= size; offset += kLanes) body(offset, kLanes);
  if (offset < size) body(offset, size - offset);
}

VT_INLINE float Norm(const float* x, int64_t channels) {
  Floats squares{};
  ForEachVector(channels, [&](int64_t c, int64_t n) VT_INLINE_LAMBDA {
    const Floats v = Load(x + c, n);
    squares += v * v;
  });
  return std::sqrt(Sum(squares));
}

}  // namespace vtrain::kernels
