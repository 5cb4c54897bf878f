// The diffusion recipe on the fake device, where a stray CPU tensor fails and reads are counted.
#include <gtest/gtest.h>

#include "common/cancellation.h"
#include "tests/support/fake_device.h"
#include "tests/support/random_model.h"
#include "tests/support/recipe_from_file.h"
#include "tests/support/strict_backend.h"
#include "tests/support/temporary_folder.h"
#include "tests/worker/engine/denoiser_checks.h"
#include "tests/worker/models/tiny_encoders.h"
#include "worker/engine/stepper.h"
#include "worker/models/clip/vision.h"
#include "worker/models/registry.h"
#include "worker/models/t5/encoder.h"

namespace vtrain::engine {
namespace {

using nlohmann::json;
using test::Must;
using test::WriteRandom;

void WriteJob(const std::filesystem::path& folder) {
  const auto vae = models::AutoencoderNamed("wan").create(
      {{"base_dim", 4}, {"z_dim", 4}, {"num_res_blocks", 1}});
  WriteRandom(folder / "vae", *vae, vae->Config());
  models::t5::Encoder text(models::TinyT5(), /*umt5=*/true);
  WriteRandom(folder / "text", text, models::TinyT5());
  models::clip::Vision image(models::TinyClip());
  WriteRandom(folder / "image", image, models::TinyClip());
  const auto denoiser = models::DenoiserNamed("wan_transformer").create(json::parse(R"({
      "num_attention_heads": 2, "attention_head_dim": 12, "in_channels": 12, "out_channels": 4,
      "text_dim": 12, "freq_dim": 8, "ffn_dim": 20, "num_layers": 2, "image_dim": 16,
      "added_kv_proj_dim": 24})"));
  WriteRandom(folder / "denoiser", *denoiser, denoiser->Config());
  FileSystem files;
  CHECK_OK(
      files.WriteFile(folder / "image/preprocessor_config.json", R"({"size": 8, "crop_size": 8})"));
  CHECK_OK(files.WriteFile(folder / "text/tokenizer.json", R"({"model": {"type": "Unigram",
      "unk_id": 0, "vocab": [["<unk>", 0], ["a", -1], ["b", -1]]},
      "post_processor": {"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A"}}], "special_tokens": {}}})"));
  CHECK_OK(files.WriteFile(folder / "job.yaml", R"(
output: run
data: {train: [{path: clips}], clip: {frames: 5, height: 16, width: 16}}
train: {steps: 2, micro_batches: 2}
diffusion:
  denoiser: {architecture: wan_transformer, from: denoiser}
  encoders:
    autoencoder: {architecture: wan, from: vae}
    text: {architecture: umt5, from: text}
    image: {architecture: clip_vision, from: image}
    text_tokens: 6
  caption_dropout: 0.5
  image_dropout: 0.5
  sampling: {prompts: [{text: ab, image: first.png}], steps: 2}
)"));
}

// A batch of one, on the device.
data::Batch Encode(Recipe& recipe, at::Device device) {
  const at::NoGradGuard no_grad;
  const at::Tensor pixels =
      (at::arange(5 * 16 * 16 * 3) % 251).to(at::kByte).view({5, 16, 16, 3}).to(device);
  data::Batch batch;
  for (const Encoder& encoder : recipe.Needs().encoders) {
    CHECK_OK(encoder.model.Load(device, Never));
    const bool whole = encoder.reads == Encoder::Reads::kClip;
    const at::Tensor field =
        Must(encoder.encode({pixels.narrow(0, 0, whole ? 5 : 1), 5, "abbaab", device}));
    EXPECT_EQ(field.sizes(), at::IntArrayRef(encoder.shape(5, {16, 16}))) << encoder.field;
    batch[encoder.field] = field.unsqueeze(0);
  }
  return batch;
}

class DiffusionOnFakeDevice : public testing::TestWithParam<std::vector<std::string>> {};

TEST_P(DiffusionOnFakeDevice, TrainsWithOneReadAStepAndEvaluates) {
  const test::TemporaryFolder folder;
  WriteJob(folder.path());
  const at::Device device = test::FakeDevice();
  test::RunRanksStrictly(2, device, [&](const parallel::Group& group) {
    const test::RecipeFromFile job(folder.path() / "job.yaml", GetParam());
    Recipe& recipe = *job.recipe;
    const data::Batch batch = Encode(recipe, device);
    recipe.TakePrompts({batch, batch, batch});
    Stepper stepper(recipe, group, job.spec.train());
    CHECK_OK(stepper.LoadFixed(Never));
    stepper.Initialize(Must(recipe.InitialWeights(Never)));
    ExpectTrainsScoresAndGenerates(stepper, recipe, batch, device, {5, 16, 16, 3});
  });
}

TEST(DiffusionInputs, OnlyACaptionThatIsCutIsRemarkedOn) {
  const test::TemporaryFolder folder;
  WriteJob(folder.path());
  const test::RecipeFromFile job(folder.path() / "job.yaml", {});
  const Inputs inputs = job.recipe->Needs();
  const Encoder& text =
      *std::ranges::find(inputs.encoders, Encoder::Reads::kCaption, &Encoder::reads);
  CHECK_OK(text.model.Load(at::kCPU, Never));
  for (const std::string caption : {"ababab", "abababa"}) {
    std::string said;
    Must(text.encode({.caption = caption, .remark = [&](const std::string& one) { said = one; }}));
    EXPECT_EQ(said.find("6 tokens of diffusion.encoders.text_tokens") != std::string::npos,
              caption.size() > 6);
  }
}

INSTANTIATE_TEST_SUITE_P(Jobs, DiffusionOnFakeDevice,
                         testing::Values(std::vector<std::string>{"diffusion.ddpm.prediction=v",
                                                                  "diffusion.sampling.eta=1"},
                                         std::vector<std::string>{
                                             "diffusion.lora.rank=2", "train.precision=bf16",
                                             "train.parallel=fsdp", "train.recompute=['*']"}));

}  // namespace
}  // namespace vtrain::engine
