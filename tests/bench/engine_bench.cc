// engine_bench memory PRESET: the tensor memory of one of four workers.
// engine_bench save: how long a save of 1.2 GB stalls training, beside a plain copy of it.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iostream>

#include <absl/strings/str_format.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>

#include "tests/bench/counting_allocator.h"
#include "tests/support/recipe_from_file.h"
#include "tests/support/temporary_folder.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/engine/checkpointer.h"
#include "worker/engine/replica_check.h"
#include "worker/engine/stopwatch.h"
#include "worker/kernels/tuning.h"

namespace vtrain {
namespace {

// The published Wan 2.1 VAE, on a clip so small that activations do not count.
constexpr const char* kJob = R"(
output: run
data: {train: [{path: unused}], clip: {frames: 1, height: 8, width: 8}}
autoencoder: {model: {architecture: wan}}
train: {steps: 10, micro_batches: 4}
)";

using test::CountingAllocator;

parallel::Group Connect(const std::filesystem::path& folder, int rank, int size) {
  return parallel::Group::Connect(
      {c10::make_intrusive<c10d::FileStore>(folder / "store", size), rank, size}, at::kCPU);
}

void MeasureMemory(const std::filesystem::path& folder, const std::string& preset) {
  constexpr int kWorkers = 4;
  int rank = kWorkers - 1;
  while (rank > 0 && fork() != 0) --rank;
  static CountingAllocator allocator;
  c10::SetCPUAllocator(&allocator, /*priority=*/1);
  kernels::TuneForTraining(1);
  const parallel::Group group = Connect(folder, rank, kWorkers);
  const test::RecipeFromFile job(folder / "job.yaml", {"train.parallel=" + preset});
  engine::Stepper stepper(*job.recipe, group, job.spec.train());
  stepper.Initialize();
  for (int step = 1; step <= 2; ++step) {
    stepper.Run(step, {{{"video", at::zeros({1, 1, 8, 8, 3}, at::kByte)}}});
  }
  group.Close();
  if (rank > 0) std::_Exit(0);
  while (wait(nullptr) > 0) continue;
  std::cout << "result " << CountingAllocator::live << " " << CountingAllocator::peak << "\n";
}

void MeasureSave(const std::filesystem::path& folder) {
  constexpr int kRounds = 5;
  kernels::TuneForTraining(1);
  const parallel::Group group = Connect(folder, 0, 1);
  const test::RecipeFromFile job(folder / "job.yaml", {"autoencoder.model.config.base_dim=85"});
  engine::Stepper stepper(*job.recipe, group, job.spec.train());
  stepper.Initialize();
  FileSystem files;
  const checkpoint::RunFolder run(folder / "run");
  const auto attempt = test::Must(checkpoint::Attempt::Claim(files, run));
  engine::Checkpointer checkpointer(
      stepper, group, files, run.Staging(attempt.number()),
      [&](const auto& snapshot, int shards, absl::Time /*begun*/, const auto& abandoned) {
        return checkpoint::Commit(attempt, snapshot, shards, abandoned);
      });
  const engine::NamedTensors state = stepper.parts()[0].Buffers();
  const at::Tensor copies = at::zeros({std::ssize(state), state.at("weights").numel()});
  for (int round = 0; round < kRounds; ++round) {
    engine::Stopwatch watch;
    for (int64_t i = 0; const auto& [kind, flat] : state) {
      std::memcpy(copies[i++].data_ptr(), flat.data_ptr(), flat.nbytes());
    }
    const double copy = watch.Lap();
    CHECK_OK(engine::CheckReplicas(stepper, group));  // As the trainer does before each save.
    CHECK_OK(checkpointer.Begin({.step = round + 1}));
    const double stall = watch.seconds();
    CHECK_OK(checkpointer.Finish());
    std::cout << "result " << copies.nbytes() << " " << copy << " " << stall << " "
              << watch.seconds() << "\n";
    CHECK_OK(checkpoint::Prune(attempt, 1));
  }
}

}  // namespace
}  // namespace vtrain

int main(int argc, char** argv) try {
  const vtrain::test::TemporaryFolder folder;
  CHECK_OK(vtrain::FileSystem().WriteFile(folder.path() / "job.yaml", vtrain::kJob));
  argc == 3 ? vtrain::MeasureMemory(folder.path(), argv[2]) : vtrain::MeasureSave(folder.path());
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
