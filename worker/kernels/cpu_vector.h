// Eight or sixteen floats at a time, in the compiler's portable vector types.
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
using WideFloats = float __attribute__((vector_size(2 * kLanes * sizeof(float))));

// For a template, or for code that differs between them.
#define VT_AVX2 gnu::target("avx2,fma")
#define VT_AVX512 gnu::target("avx2,fma,avx512f,avx512dq,avx512vl")
inline bool HasAvx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
inline bool HasAvx512() {
  return __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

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

VT_INLINE float Sum(const WideFloats& v) {
  return Sum(__builtin_shufflevector(v, v, 0, 1, 2, 3, 4, 5, 6, 7) +
             __builtin_shufflevector(v, v, 8, 9, 10, 11, 12, 13, 14, 15));
}

// Within 2e-7 relative. Arguments are limited to +-80, which keeps results clear of denormals.
template <typename Vector>
VT_INLINE Vector Exp(Vector x) {
  using Ints = decltype(x > x);
  const Vector limit = Vector{} + 80.0F;
  x = x > limit ? limit : x;
  x = x < -limit ? -limit : x;
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  constexpr float kRound = 12582912.0F;
  const Vector shifted = x * 1.44269504F + kRound;
  const Vector n = shifted - kRound;
  const Vector r = x - n * 0.693359375F + n * 2.12194440e-4F;  // x - n ln 2, in two parts
  Vector series = r * (1.0F / 720) + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 0.5F;
  series = series * r + 1.0F;
  series = series * r + 1.0F;
  return series * __builtin_bit_cast(Vector, (__builtin_bit_cast(Ints, shifted) + 127) << 23);
}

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
