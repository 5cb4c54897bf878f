// packs_bench fill TOKENS: how full the packs of Lance's mixture of tasks are, at its real sizes.
// packs_bench step TOKENS: a small model's step on one pack of samples of 1,024 tokens.
#include <iostream>

#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include "common/cancellation.h"
#include "tests/bench/counting_allocator.h"
#include "tests/support/made_up_rows.h"
#include "tests/support/mixed_catalog.h"
#include "tests/support/random_model.h"
#include "tests/support/recipe_from_file.h"
#include "tests/support/temporary_folder.h"
#include "worker/engine/stepper.h"
#include "worker/engine/stopwatch.h"
#include "worker/kernels/tuning.h"

namespace vtrain {
namespace {

// No encoder runs, so their configs are enough.
constexpr const char* kJob = R"(
output: run
data: {train: [{path: unused}]}
train: {steps: 10, micro_batches: 8}
unified:
  model:
    architecture: lance
    config: {vocab_size: 8192, hidden_size: 128, intermediate_size: 512, num_hidden_layers: 4,
             num_attention_heads: 4, num_key_value_heads: 2, multimodal_rope: true}
  encoders:
    autoencoder: {from: vae}
    image: {from: tower}
    tokenizer: .
  tasks:
    - {kind: text_to_image, size: 768, system: a}
    - {kind: image_to_text, system: a}
    - {kind: text_to_video, weight: 0.8}
    - {kind: first_frame_to_video, weight: 0.2}
    - {kind: image_edit, size: 768, vision_size: 672}
    - {kind: video_edit}
    - {kind: video_to_text, max_seconds: 2}
  packing: {mandatory: [understanding, generation]}
  caption_dropout: 0
)";

void WriteJob(const std::filesystem::path& folder) {
  nn::Module none;
  test::WriteRandom(folder / "vae", none,
                    {{"_class_name", "AutoencoderKLWan"},
                     {"is_residual", true},
                     {"patch_size", 2},
                     {"in_channels", 12},
                     {"out_channels", 12},
                     {"z_dim", 48},
                     {"latents_mean", std::vector(48, 0)},
                     {"latents_std", std::vector(48, 1)}});
  test::WriteRandom(folder / "tower", none, {{"depth", 1}, {"out_hidden_size", 128}});
  test::WriteLetterTokenizer(folder);
  CHECK_OK(FileSystem().WriteFile(folder / "job.yaml", kJob));
}

void MeasureFill(const v1::JobSpec& spec, const engine::Inputs& inputs) {
  constexpr int kSteps = 200;
  const dataset::Catalog catalog = test::MixedCatalog(20'000);
  const auto planner = test::Must(dataset::Planner::Create(spec, catalog, inputs.count_tokens));
  const int packs = spec.train().micro_batches();
  const engine::Stopwatch watch;
  double tokens = 0, samples = 0;
  for (int i = 0; i < kSteps * packs; ++i) {
    const dataset::MicroBatch pack = planner->At(i / packs, i % packs);
    tokens += static_cast<double>(pack.tokens);
    samples += static_cast<double>(pack.clips.size());
  }
  std::cout << "result " << tokens / kSteps / packs / spec.unified().packing().max_tokens() << " "
            << samples / kSteps / packs << " "
            << static_cast<double>(planner->Oversize(kSteps - 1).files) / samples << " "
            << watch.seconds() / kSteps / packs << "\n";
}

// Pictures to generate and to describe take turns. Captions make up their lengths.
data::Batch PackOf(const engine::Inputs& inputs, int64_t tokens) {
  constexpr int64_t kLength = 1024;
  dataset::Catalog catalog;
  std::vector<dataset::Clip> clips;
  for (int64_t i = 0; i < tokens / kLength; ++i) {
    const auto task = static_cast<int32_t>(i % 2);
    const int side = task == 0 ? 30 * 16 : 28 * 28;
    dataset::Sample sample{.media = {.path = "unused"}, .name = "unused", .captions = {"a"}};
    clips.push_back({i, {.size = {side, side}}, task, RandomKey(i)});
    sample.captions.front().append(kLength - inputs.count_tokens(sample, {}, clips.back()), 'b');
    catalog.Add(sample, {});
  }
  return test::MadeUpPack(inputs, catalog, clips);
}

void MeasureStep(const test::RecipeFromFile& job, const engine::Inputs& inputs) {
  const auto group =
      parallel::Group::Connect({.store = c10::make_intrusive<c10d::HashStore>()}, at::kCPU);
  engine::Stepper stepper(*job.recipe, group, job.spec.train());
  stepper.Initialize();
  const int64_t resting = test::CountingAllocator::live;
  const data::Batch pack = PackOf(inputs, job.spec.unified().packing().max_tokens());
  for (int step = 1; step <= 4; ++step) {
    const engine::Stopwatch watch;
    stepper.Run(step, {pack});
    if (step > 1)
      std::cout << "result " << watch.seconds() << " " << test::CountingAllocator::peak - resting
                << "\n";
  }
  group.Close();
}

}  // namespace
}  // namespace vtrain

int main(int argc, char** argv) try {
  using namespace vtrain;
  CHECK_EQ(argc, 3);
  static test::CountingAllocator allocator;
  c10::SetCPUAllocator(&allocator, /*priority=*/1);
  kernels::TuneForTraining(2);
  const test::TemporaryFolder folder;
  WriteJob(folder.path());
  const bool fills = argv[1] == std::string_view("fill");
  const test::RecipeFromFile job(folder.path() / "job.yaml",
                                 {absl::StrCat("unified.packing.max_tokens=", argv[2]),
                                  absl::StrCat("train.micro_batches=", fills ? 8 : 1)});
  const engine::Inputs inputs = job.recipe->Needs();
  CHECK_OK(inputs.prepare(Never));
  fills ? MeasureFill(job.spec, inputs) : MeasureStep(job, inputs);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
