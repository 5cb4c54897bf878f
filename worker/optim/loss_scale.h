#pragma once

#include <cstdint>

namespace vtrain::optim {

// The factor on an fp16 loss that keeps small gradients from vanishing. It follows GradScaler:
// halved after an overflow, and doubled after a long time without one.
struct LossScale {
  static constexpr int64_t kStepsToGrow = 2000;
  // Far below one, because an autoencoder's loss is a sum over a frame.
  static constexpr double kSmallest = 1.0 / 65536;

  // Whether the scale may explain an overflow, and so has been lowered.
  bool Lower() {
    clean_steps = 0;
    if (value <= kSmallest) return false;
    value /= 2;
    return true;
  }

  void NoteCleanStep() {
    if (++clean_steps < kStepsToGrow) return;
    clean_steps = 0;
    value *= 2;
  }

  double value = 65536;
  int64_t clean_steps = 0;
};

}  // namespace vtrain::optim
