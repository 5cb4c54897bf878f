// Every random draw in vtrain is a function of a key, so no generator state is ever saved.
// Checkpoints rely on these exact formulas: a resumed run must draw what the old program would.
#pragma once

#include <cstdint>
#include <string_view>

namespace vtrain {

class RandomKey {
 public:
  explicit RandomKey(uint64_t seed) : value_(Mix(seed)) {}

  [[nodiscard]] RandomKey With(uint64_t number) const { return RandomKey(value_ ^ Mix(~number)); }

  [[nodiscard]] RandomKey With(std::string_view purpose) const {
    RandomKey key = *this;
    for (const char c : purpose) key = key.With(static_cast<unsigned char>(c));
    return key;
  }

  uint64_t value() const { return value_; }

  // A number in [0, bound).
  int64_t Below(int64_t bound) const {
    return static_cast<int64_t>(value_ % static_cast<uint64_t>(bound));
  }

 private:
  // One round of SplitMix64.
  static uint64_t Mix(uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  uint64_t value_;
};

}  // namespace vtrain
