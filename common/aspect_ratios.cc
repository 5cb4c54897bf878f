#include "common/aspect_ratios.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

namespace vtrain::spec {
namespace {

Aspect Fit(double wide, double high, int64_t pixels, int grid) {
  const auto on_grid = [&](double side) {
    return grid * std::max(1, static_cast<int>(side / grid));
  };
  const int width = on_grid(std::sqrt(static_cast<double>(pixels) * wide / high));
  const int height = on_grid(static_cast<double>(pixels) / width);
  Aspect best{absl::StrCat(wide, ":", high), high / wide, height, width};
  for (const auto& [h, w] : {std::pair{height - grid, width}, std::pair{height + grid, width},
                             std::pair{height, width - grid}, std::pair{height, width + grid}}) {
    const int64_t area = int64_t{h} * w;
    if (area > 0 && std::abs(area - pixels) < std::abs(best.pixels() - pixels)) {
      best.height = h;
      best.width = w;
    }
  }
  return best;
}

}  // namespace

std::vector<Aspect> UsualAspects(int64_t pixels, int grid) {
  constexpr std::array<std::pair<double, double>, 9> kRatios{
      {{2.39, 1}, {2, 1}, {16, 9}, {1.85, 1}, {9, 16}, {5, 8}, {3, 2}, {4, 3}, {1, 1}}};
  std::vector<Aspect> aspects;
  std::vector<Aspect> transposes;
  for (const auto& [wide, high] : kRatios) {
    const Aspect aspect = Fit(wide, high, pixels, grid);
    const auto same_size = [&](const Aspect& other) {
      return other.height == aspect.height && other.width == aspect.width;
    };
    if (std::ranges::any_of(aspects, same_size)) continue;
    aspects.push_back(aspect);
    transposes.push_back({absl::StrCat(high, ":", wide), wide / high, aspect.width, aspect.height});
  }
  for (const Aspect& transpose : transposes) {
    const auto namesake = std::ranges::find(aspects, transpose.name, &Aspect::name);
    (namesake == aspects.end() ? aspects.emplace_back() : *namesake) = transpose;
  }
  return aspects;
}

std::optional<Aspect> NamedAspect(std::string_view name, int64_t pixels, int grid) {
  const size_t colon = name.find(':');
  double wide = 0;
  double high = 0;
  const bool valid = colon != std::string_view::npos &&
                     absl::SimpleAtod(name.substr(0, colon), &wide) &&
                     absl::SimpleAtod(name.substr(colon + 1), &high) && high > 0 && high < 1e6 &&
                     wide / high <= 16 && wide / high >= 1.0 / 16;
  if (!valid) return std::nullopt;
  const Aspect fitted = Fit(wide, high, pixels, grid);
  const std::vector<Aspect> usual = UsualAspects(pixels, grid);
  const auto listed = std::ranges::find(usual, fitted.name, &Aspect::name);
  return listed == usual.end() ? fitted : *listed;
}

}  // namespace vtrain::spec
