// exported_probe SPEC BATCHES FOLDER cpu|fake [KEY=VALUE]...: trains an exported program, with the
// spec's workers as threads on the strict backend. It prints each step's metrics, and writes the
// first applied step's gradients and the trained model into FOLDER. With `checkpoint.every`, it
// goes on from that step with a new recipe and stepper. BATCHES holds "N/field"; the steps take N
// in turn.
#include <atomic>
#include <iostream>
#include <mutex>

#include <gtest/gtest.h>

#include "tests/support/fake_device.h"
#include "tests/support/recipe_from_file.h"
#include "tests/support/strict_backend.h"
#include "worker/engine/replica_check.h"
#include "worker/engine/stepper.h"

namespace vtrain {
namespace {

using checkpoint::Snapshot;
using test::Must;

bool Never() { return false; }

std::vector<data::Batch> ReadBatches(const std::string& file) {
  std::vector<data::Batch> batches;
  for (const auto& [name, tensor] : Must(checkpoint::ReadSafetensors(file))) {
    const size_t number = std::stoul(name);
    batches.resize(std::max(batches.size(), number + 1));
    batches[number][name.substr(name.find('/') + 1)] = tensor;
  }
  return batches;
}

// Adds this rank's slices of these flat buffers.
void Merge(const engine::PartState& part, engine::NamedTensors flat, Snapshot& into) {
  for (auto& [kind, buffer] : flat) buffer = buffer.cpu().clone();
  Snapshot::Part own = part.Describe(flat);
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  for (auto& [kind, tensors] : into.parts[part.name()].tensors) own.tensors[kind].merge(tensors);
  into.parts[part.name()] = own;
}

struct Probe {
  // Goes on from `state`, and replaces it.
  void TrainUntil(int64_t last_step, int workers, at::Device device) {
    Snapshot after{.step = last_step};
    test::RunRanksStrictly(workers, device, [&](const parallel::Group& group) {
      const test::RecipeFromFile job(spec_file, overrides);
      engine::Stepper stepper(*job.recipe, group, job.spec.train());
      CHECK_OK(stepper.LoadFixed(Never));
      stepper.Initialize(Must(job.recipe->InitialWeights(Never)));
      CHECK_OK(stepper.Restore(state));
      CHECK_OK(engine::LoadFrozenModels(*job.recipe, device, Never));
      for (int64_t step = state.step + 1; step <= last_step; ++step) {
        Step(stepper, group, step, job.spec.train().micro_batches());
      }
      CHECK_OK(engine::CheckReplicas(stepper, group));
      for (const engine::PartState& part : stepper.parts()) Merge(part, part.Buffers(), after);
      if (group.rank() == 0) after.counters = stepper.Counters();
    });
    state = after;
  }

  void Step(engine::Stepper& stepper, const parallel::Group& group, int64_t step, int count) {
    std::vector<data::Batch> own;
    for (int i = group.rank(); i < count; i += group.size()) {
      own.push_back(batches[((step - 1) * count + i) % batches.size()]);
    }
    const int64_t reads_before = test::HostReads();
    engine::StepResult result = stepper.Run(step, own);
    result.metrics["host_reads"] = static_cast<double>(test::HostReads() - reads_before);
    if (group.rank() == 0) std::cout << nlohmann::json(result.metrics) << "\n";
    if (first_applied != 0 && first_applied < step) return;
    if (result.outcome == engine::StepResult::Outcome::kUpdated) first_applied = step;
    for (const engine::PartState& part : stepper.parts()) {
      Merge(part, {{"gradients", part.module().gradients() / part.loss_scale()}}, first_step);
    }
  }

  void Write(engine::Recipe& recipe, const std::filesystem::path& folder) const {
    FileSystem files;
    engine::PartWeights weights;
    engine::NamedTensors gradients;
    for (const auto& [name, part] : state.parts) {
      weights[name] = Must(part.Assemble("weights"));
      gradients.merge(Must(first_step.parts.at(name).Assemble("gradients")));
    }
    CHECK_OK(recipe.Export(files, folder, {.weights = weights, .device = at::kCPU}));
    const auto file =
        Must(files.Open(folder / "gradients.safetensors", FileSystem::Mode::kReplace));
    CHECK_OK(checkpoint::WriteSafetensors(gradients, *file));
  }

  std::string spec_file;
  std::vector<std::string> overrides;
  std::vector<data::Batch> batches;
  Snapshot state, first_step;
  std::atomic<int64_t> first_applied = 0;
};

}  // namespace
}  // namespace vtrain

int main(int argc, char** argv) try {
  using namespace vtrain;
  CHECK_GE(argc, 5);
  at::set_num_threads(1);
  Probe probe{argv[1], {argv + 5, argv + argc}, ReadBatches(argv[2])};
  const at::Device device = std::string_view(argv[4]) == "fake" ? test::FakeDevice() : at::kCPU;
  const test::RecipeFromFile job(probe.spec_file, probe.overrides);
  const int steps = job.spec.train().steps(), workers = job.spec.resources().workers();
  if (job.spec.checkpoint().every() < steps) {
    probe.TrainUntil(job.spec.checkpoint().every(), workers, device);
  }
  probe.TrainUntil(steps, workers, device);
  if (testing::UnitTest::GetInstance()->Failed()) return 1;
  probe.Write(*job.recipe, argv[3]);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
