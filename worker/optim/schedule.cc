#include "worker/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace vtrain::optim {

double Schedule::Rate(int64_t update) const {
  if (update <= warmup_updates) {
    return peak * static_cast<double>(update) / static_cast<double>(warmup_updates);
  }
  if (decay == Decay::kNone) return peak;
  const double done =
      std::min(1.0, static_cast<double>(update - 1 - warmup_updates) /
                        static_cast<double>(std::max<int64_t>(1, total_updates - warmup_updates)));
  return floor +
         (peak - floor) *
             (decay == Decay::kLinear ? 1 - done : (1 + std::cos(std::numbers::pi * done)) / 2);
}

}  // namespace vtrain::optim
