#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include <absl/strings/str_cat.h>

namespace vtrain {

// Such as "[#####---------------] 1/4".
inline std::string ProgressBar(int64_t done, int64_t total) {
  constexpr int64_t kCells = 20;
  std::string cells(std::clamp<int64_t>(kCells * done / std::max<int64_t>(1, total), 0, kCells),
                    '#');
  cells.resize(kCells, '-');
  return absl::StrCat("[", cells, "] ", done, "/", total);
}

}  // namespace vtrain
