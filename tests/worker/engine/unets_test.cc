// DisCo and ShowHowTo on the fake device, where a stray CPU tensor fails and reads are counted.
#include <gtest/gtest.h>

#include "common/cancellation.h"
#include "tests/support/fake_device.h"
#include "tests/support/random_model.h"
#include "tests/support/recipe_from_file.h"
#include "tests/support/strict_backend.h"
#include "tests/support/temporary_folder.h"
#include "tests/worker/engine/denoiser_checks.h"
#include "tests/worker/models/tiny_encoders.h"
#include "tests/worker/models/tiny_unets.h"
#include "worker/data/clip_reader.h"
#include "worker/engine/assembly.h"
#include "worker/engine/batcher.h"
#include "worker/engine/encoder_reads.h"
#include "worker/engine/encoder_set.h"
#include "worker/engine/prompts.h"
#include "worker/engine/stepper.h"
#include "worker/models/clip/projected_vision.h"
#include "worker/models/clip/text.h"
#include "worker/models/registry.h"

namespace vtrain::engine {
namespace {

namespace unet = models::unet;
using nlohmann::json;
using test::Must;
using test::WriteRandom;

constexpr const char* kShared = R"(
output: run
data: {train: [{path: unused}], validation: [{path: unused}], clip: {frames: 3, height: 12, width: 12}}
train: {steps: 2, micro_batches: 2, parallel: fsdp, recompute: ['*'], precision: bf16}
diffusion:
  image_dropout: 0.5
)";
constexpr const char* kDisco = R"(
  denoiser: {architecture: sd_unet, from: unet}
  encoders: {autoencoder: {architecture: sd_vae, from: vae}, image: {from: projected}}
  disco: {temporal: true}
  sampling: {steps: 2, prompts: [{image: a, mask: b, pose: c}]}
)";
constexpr const char* kShowHowTo = R"(
  denoiser: {architecture: dynamicrafter, from: video}
  encoders: {autoencoder: {from: vae}, image: {from: image}, text: {from: text}}
  show_how_to: {resampler: {from: resampler}}
  sampling: {steps: 2, prompts: [{image: a, steps: [a, b, c]}]}
)";

template <typename Model, typename Config>
void WriteUnetPart(const std::filesystem::path& folder, const Config& config) {
  Model model(config);
  WriteRandom(folder, model, config.ToJson());
}

template <typename Model>
void WriteClip(const std::filesystem::path& folder, const json& config) {
  Model model(config);
  WriteRandom(folder, model, model.Config());
}

void WriteNetworks(const std::filesystem::path& folder) {
  const auto vae = models::AutoencoderNamed("sd_vae").create(
      {{"block_out_channels", {4, 4}}, {"norm_num_groups", 2}, {"layers_per_block", 1}});
  WriteRandom(folder / "vae", *vae, vae->Config());
  WriteUnetPart<unet::SdUnet>(folder / "unet", unet::TinySdConfig(false));
  unet::DynamiCrafterConfig video = unet::TinyVideoConfig();
  video.in_channels = 8;
  video.context_dim = 16;
  WriteUnetPart<unet::DynamiCrafterUnet>(folder / "video", video);
  WriteUnetPart<unet::Resampler>(folder / "resampler",
                                 unet::ResamplerConfig{8, 1, 4, 2, 2, 2, 16, 16, 2});
  json projected = models::TinyClip();
  projected["projection_dim"] = 6;
  WriteClip<models::clip::ProjectedVision>(folder / "projected", projected);
  WriteClip<models::clip::Vision>(folder / "image", models::TinyClip());
  json text = models::TinyClipText();
  text["vocab_size"] = 26;
  WriteClip<models::clip::Text>(folder / "text", text);
  test::WriteLetterTokenizer(folder / "text");
}

// As the engine makes a batch of one, but from made-up pixels.
data::Batch BatchOf(const Inputs& inputs, data::Row row, at::Device device) {
  const auto pixels = [](const media::Window& window) {
    return data::NewClips(1, window)[0].fill_(200);
  };
  row.pixels = pixels(row.window);
  for (auto& [name, view] : row.views) view.pixels = pixels(view.window);
  EncoderSet encoders(device);
  for (const Encoder& encoder : inputs.encoders) {
    if (!Lacks(row, encoder)) continue;
    CHECK_OK(encoders.Load(encoder, Never));
    CHECK_OK(encoders.Encode(encoder, row));
  }
  return data::ToDevice(Must(Assemble(inputs, Purpose::kEvaluation, {&row, 1})), device);
}

class UnetsOnFakeDevice : public testing::TestWithParam<const char*> {};

TEST_P(UnetsOnFakeDevice, TrainWithOneReadAStepEvaluateAndSample) {
  const test::TemporaryFolder folder;
  WriteNetworks(folder.path());
  CHECK_OK(FileSystem().WriteFile(folder.path() / "job.yaml", absl::StrCat(kShared, GetParam())));
  const dataset::Track file{"", {.path = "unused"}, {.frames = 3, .width = 12, .height = 12}};
  dataset::Catalog catalog;
  catalog.Add({.media = file.media,
               .name = "one",
               .captions = {"abc"},
               .tracks = {{"pose", file.media, file.info}, {"mask", file.media, file.info}}},
              {file.info});
  const at::Device device = test::FakeDevice();
  test::RunRanksStrictly(2, device, [&](const parallel::Group& group) {
    const test::RecipeFromFile job(folder.path() / "job.yaml");
    Recipe& recipe = *job.recipe;
    const Inputs inputs = recipe.Needs();
    std::vector<absl::StatusOr<data::Batch>> prompts;
    for (const Prompt& prompt : inputs.prompts) {
      data::Row row = RowOf(prompt);
      CHECK_OK(prompt.complete([&](const std::string& /*path*/) { return file; }, row));
      prompts.emplace_back(BatchOf(inputs, row, device));
    }
    recipe.TakePrompts(prompts);
    const data::Batch batch = BatchOf(
        inputs, RowOf(catalog, {0, {.frames = 3, .size = {12, 12}}}, inputs, std::nullopt), device);
    Stepper stepper(recipe, group, job.spec.train());
    stepper.Initialize(Must(recipe.InitialWeights(Never)));
    CHECK_OK(LoadFrozenModels(recipe, device, Never));
    ExpectTrainsScoresAndGenerates(stepper, recipe, batch, device, {3, 12, 12, 3});
  });
}

INSTANTIATE_TEST_SUITE_P(Jobs, UnetsOnFakeDevice, testing::Values(kDisco, kShowHowTo),
                         [](const auto& one) { return one.index == 0 ? "disco" : "show_how_to"; });

}  // namespace
}  // namespace vtrain::engine
