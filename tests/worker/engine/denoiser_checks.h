#pragma once

#include <gtest/gtest.h>

#include "common/cancellation.h"
#include "tests/support/fake_device.h"
#include "tests/support/must.h"
#include "worker/engine/stepper.h"

namespace vtrain::engine {

// On the fake device: each step waits for it once, and the recipe then scores and generates.
inline void ExpectTrainsScoresAndGenerates(Stepper& stepper, Recipe& recipe,
                                           const data::Batch& batch, at::Device device,
                                           at::IntArrayRef video_shape) {
  for (int step = 1; step <= 2; ++step) {
    const int64_t reads = test::HostReads();
    EXPECT_GT(stepper.Run(step, {batch}).metrics.at("grad_norm"), 0);
    EXPECT_EQ(test::HostReads() - reads, 1);
  }
  const at::NoGradGuard no_grad;
  stepper.sharder().Begin();
  EXPECT_GT(recipe.Evaluate(batch, RandomKey(0)).scores.at("loss").item<double>(), 0);
  EXPECT_EQ(test::Must(recipe.Generate(0, device, Never)).sizes(), video_shape);
  stepper.sharder().End();
}

}  // namespace vtrain::engine
