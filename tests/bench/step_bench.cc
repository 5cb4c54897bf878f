// step_bench SPEC BATCH THREADS: takes one real training step for each line of standard input, and
// answers as model_bench does. It is for what needs a recipe, and runs on the CPU.
#include <chrono>
#include <fstream>
#include <iostream>
#include <string>

#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include "tests/support/recipe_from_file.h"
#include "worker/engine/stepper.h"
#include "worker/kernels/tuning.h"

int main(int argc, char** argv) try {
  using namespace vtrain;
  CHECK_EQ(argc, 4);
  kernels::TuneForTraining(std::stoi(argv[3]));
  // getrusage would count the process that started this one.
  std::cout << std::ifstream("/proc/self/status").rdbuf() << std::flush;
  const test::RecipeFromFile job(argv[1]);
  const data::Batch batch = test::Must(checkpoint::ReadSafetensors(argv[2]));

  const auto group =
      parallel::Group::Connect({.store = c10::make_intrusive<c10d::HashStore>()}, at::kCPU);
  engine::Stepper stepper(*job.recipe, group, job.spec.train());
  stepper.Initialize(test::Must(job.recipe->InitialWeights([] { return false; })));
  CHECK_OK(engine::LoadFrozenModels(*job.recipe, at::kCPU, [] { return false; }));
  std::cout << "ready\n" << std::flush;
  int64_t step = 0;
  for (std::string line; std::getline(std::cin, line);) {
    const auto start = std::chrono::steady_clock::now();
    const engine::StepResult result = stepper.Run(++step, {batch});
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    std::cout << "step " << took.count() << " " << result.metrics.at("loss") << " 0\n"
              << std::flush;
  }
  group.Close();
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
