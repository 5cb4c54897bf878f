// Trains the tiny job for a few steps, spread over ranks as its overrides say.
#pragma once

#include <gtest/gtest.h>

#include "tests/support/fake_device.h"
#include "tests/support/strict_backend.h"
#include "tests/support/temporary_folder.h"
#include "tests/worker/engine/tiny_job.h"
#include "worker/engine/replica_check.h"
#include "worker/engine/stepper.h"

namespace vtrain::engine {

using Overrides = std::vector<std::string>;

// Micro-batches of different sizes, so that dividing by the wrong count would show. The last is a
// single frame, which leaves some parameters unused.
inline std::vector<data::Batch> BatchesOf(const parallel::Group& group) {
  std::vector<data::Batch> batches;
  for (int64_t number = group.rank(); number < 4; number += group.size()) {
    const int64_t clips = 1 + number % 2;
    const int64_t frames = number == 3 ? 1 : 5;
    const at::Tensor pixels = at::arange(clips * frames * 16 * 16 * 3) * (7 + number) % 256;
    batches.push_back({{"video", pixels.to(at::kByte).view({clips, frames, 16, 16, 3})}});
  }
  return batches;
}

// Rank 0's results of the first steps that update.
inline std::vector<StepResult> TrainAutoencoder(int ranks, at::Device device,
                                                const Overrides& overrides, int steps = 3) {
  const test::TemporaryFolder folder;
  const std::filesystem::path file = test::WriteTinyJob(folder.path());
  std::vector<StepResult> results;
  test::RunRanksStrictly(ranks, device, [&](const parallel::Group& group) {
    const test::RecipeFromFile job(file, overrides);
    Stepper stepper(*job.recipe, group, job.spec.train());
    stepper.Initialize();
    CHECK_OK(LoadFrozenModels(*job.recipe, device, [] { return false; }));
    for (int step = 1; step <= steps;) {
      const int64_t reads_before = test::HostReads();
      const StepResult result = stepper.Run(step, BatchesOf(group));
      EXPECT_EQ(test::HostReads() - reads_before, device.is_cpu() ? 0 : 1);
      EXPECT_EQ(result.timings.size(), 4);
      if (result.outcome == StepResult::Outcome::kScaleLowered) continue;
      if (group.rank() == 0) results.push_back(result);
      ++step;
    }
    EXPECT_EQ(CheckReplicas(stepper, group), absl::OkStatus());
  });
  return results;
}

}  // namespace vtrain::engine
