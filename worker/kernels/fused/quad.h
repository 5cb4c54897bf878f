// The four floats that a GPU's thread works on at once, with a float's arithmetic.
#pragma once

#include <concepts>

#include "worker/kernels/fused/team.h"

namespace vtrain::kernels::fused {

struct Quad {
  static constexpr int kCount = 4;

  float at[kCount];

  template <typename OfIndex>
  VT_SHARED static Quad Of(const OfIndex& value) {
    return {{value(0), value(1), value(2), value(3)}};
  }
};

// A float stands for four of itself.
VT_SHARED float Part(float x, int /*index*/) { return x; }
VT_SHARED float Part(const Quad& x, int index) { return x.at[index]; }

template <typename A, typename B>
concept EitherIsQuad = std::same_as<A, Quad> || std::same_as<B, Quad>;

template <typename A, EitherIsQuad<A> B>
VT_SHARED Quad operator+(const A& a, const B& b) {
  return Quad::Of([&](int i) { return Part(a, i) + Part(b, i); });
}
template <typename A, EitherIsQuad<A> B>
VT_SHARED Quad operator-(const A& a, const B& b) {
  return Quad::Of([&](int i) { return Part(a, i) - Part(b, i); });
}
template <typename A, EitherIsQuad<A> B>
VT_SHARED Quad operator*(const A& a, const B& b) {
  return Quad::Of([&](int i) { return Part(a, i) * Part(b, i); });
}
template <typename A, EitherIsQuad<A> B>
VT_SHARED Quad operator/(const A& a, const B& b) {
  return Quad::Of([&](int i) { return Part(a, i) / Part(b, i); });
}

VT_SHARED Quad operator-(const Quad& x) { return -1.0F * x; }
VT_SHARED void operator+=(Quad& x, const Quad& other) { x = x + other; }
VT_SHARED void operator*=(Quad& x, const Quad& other) { x = x * other; }

}  // namespace vtrain::kernels::fused
