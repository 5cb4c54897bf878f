// Open-Sora's frame sizes for a budget of pixels.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace vtrain::spec {

struct Aspect {
  std::string name;  // Such as "16:9".
  double ratio = 1;  // The name's height over its width.
  int32_t height = 0;
  int32_t width = 0;

  int64_t pixels() const { return int64_t{height} * width; }
};

// The usual ratios and their transposes. Heights and widths are multiples of `grid`.
std::vector<Aspect> UsualAspects(int64_t pixels, int grid);

// Any one ratio, if `name` is "W:H" with neither side over 16 times the other.
std::optional<Aspect> NamedAspect(std::string_view name, int64_t pixels, int grid);

}  // namespace vtrain::spec
