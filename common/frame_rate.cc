#include "common/frame_rate.h"

#include <cmath>
#include <numeric>

#include <absl/strings/numbers.h>

#include "common/status.h"

namespace vtrain {
namespace {

Rational Reduced(int64_t numerator, int64_t denominator) {
  const int64_t divisor = std::gcd(numerator, denominator);
  return {numerator / divisor, denominator / divisor};
}

Rational FromDecimal(double rate) {
  const int64_t nominal = std::llround(rate * 1.001);
  const Rational ntsc = Reduced(nominal * 1000, 1001);
  // Wide enough for 23.97 and 23.98.
  const bool near = std::abs(rate - ntsc.value()) < 0.007 && rate != std::floor(rate);
  if (near && nominal >= 12 && nominal % 3 == 0) return ntsc;
  return Reduced(std::llround(rate * 1e6), 1'000'000);
}

bool IsPlausible(double rate) { return rate >= 0.001 && rate <= 1000; }

}  // namespace

absl::StatusOr<Rational> ParseFrameRate(std::string_view text) {
  if (double rate = 0; absl::SimpleAtod(text, &rate) && IsPlausible(rate)) return FromDecimal(rate);
  const size_t slash = text.find('/');
  int32_t frames = 0;
  int32_t seconds = 0;
  if (slash != std::string_view::npos && absl::SimpleAtoi(text.substr(0, slash), &frames) &&
      absl::SimpleAtoi(text.substr(slash + 1), &seconds) && seconds > 0 &&
      IsPlausible(Rational{frames, seconds}.value())) {
    return Reduced(frames, seconds);
  }
  return Invalid("expected a rate from 0.001 to 1000, such as 16, 29.97 or 24000/1001, not '", text,
                 "'");
}

}  // namespace vtrain
