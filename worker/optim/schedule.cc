#include "worker/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace vtrain::optim {

double Schedule::Rate(int64_t update) const {
  const auto rounds = [this](int64_t updates) {
    return (updates + round_updates - 1) / round_updates;
  };
  const int64_t round = rounds(update), warmup = rounds(warmup_updates);
  if (round <= warmup) return peak * static_cast<double>(round) / static_cast<double>(warmup);
  if (decay == Decay::kNone) return peak;
  const double done =
      std::min(1.0, static_cast<double>(round - 1 - warmup) /
                        static_cast<double>(std::max<int64_t>(1, rounds(total_updates) - warmup)));
  return floor +
         (peak - floor) *
             (decay == Decay::kLinear ? 1 - done : (1 + std::cos(std::numbers::pi * done)) / 2);
}

}  // namespace vtrain::optim
