#pragma once

#include <cstdint>

namespace vtrain::optim {

struct Schedule {
  enum class Decay { kNone, kLinear, kCosine };

  double peak = 1e-4;
  Decay decay = Decay::kNone;
  int64_t warmup_updates = 0;
  int64_t total_updates = 1;
  double floor = 0;
  // So many updates in a row get one rate. The warm-up and the total are rounded up to whole
  // rounds.
  int64_t round_updates = 1;

  // The learning rate of an update, counted from 1. Neither the first nor the last is zero.
  double Rate(int64_t update) const;
};

}  // namespace vtrain::optim
