#pragma once

#include <cstdint>

namespace vtrain {

// A time or a rate, exactly. The denominator is positive.
struct Rational {
  int64_t numerator = 0;
  int64_t denominator = 1;

  double value() const { return static_cast<double>(numerator) / static_cast<double>(denominator); }
  bool operator==(const Rational&) const = default;
};

}  // namespace vtrain
