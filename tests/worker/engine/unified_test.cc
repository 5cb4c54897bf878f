// The unified recipe on packs of made-up samples, over the strict backend.
#include <gtest/gtest.h>

#include "common/cancellation.h"
#include "tests/support/fake_device.h"
#include "tests/support/made_up_rows.h"
#include "tests/support/mixed_catalog.h"
#include "tests/support/random_model.h"
#include "tests/support/recipe_from_file.h"
#include "tests/support/strict_backend.h"
#include "tests/support/temporary_folder.h"
#include "worker/engine/stepper.h"
#include "worker/models/qwen_vision/tower.h"
#include "worker/models/registry.h"

namespace vtrain::engine {
namespace {

using Clips = std::vector<dataset::Clip>;
using Metrics = std::map<std::string, double>;
using Overrides = std::vector<std::string>;
using test::Must;

constexpr const char* kJob = R"(
output: run
data: {train: [{path: unused}]}
train: {steps: 3, micro_batches: 4}
optimizer: {lr: 1e-2, eps: 1e-4}
unified:
  model:
    architecture: lance
    config: {vocab_size: 32, hidden_size: 32, intermediate_size: 24, num_hidden_layers: 2,
             num_attention_heads: 2, num_key_value_heads: 1, multimodal_rope: true,
             latent_patch_size: [1, 2, 2], initializer_range: 0.2}
  encoders: {autoencoder: {architecture: wan, from: vae}, image: {from: tower}, tokenizer: .}
  tasks:
    - {kind: image_to_text, vision_size: 32}
    - {kind: text_to_image, size: 32}
    - {kind: first_and_last_frame_to_video, size: 32}
    - {kind: video_edit, size: 32, vision_size: 16}
  text_weight: 0.25
  source_dropout: 0
  max_caption_tokens: 3
  sampling: {steps: 2, frames: 9, prompts: [{text: ab, source: a.mp4}, {source: a.png}]}
)";

// Of the catalog's samples, the even ones are images, and number 7 is a video with a source.
dataset::Clip ClipOf(int32_t task, int64_t item) {
  return {item, {.frames = task < 2 ? 1 : 13, .size = {32, 48}}, task, RandomKey(item).With(task)};
}

class Unified : public testing::Test {
 protected:
  Unified() {
    const auto vae = models::AutoencoderNamed("wan").create(
        {{"base_dim", 4}, {"z_dim", 4}, {"num_res_blocks", 1}});
    test::WriteRandom(folder_.path() / "vae", *vae, vae->Config());
    models::qwen_vision::Tower tower({.depth = 1,
                                      .hidden_size = 8,
                                      .intermediate_size = 8,
                                      .num_heads = 2,
                                      .out_hidden_size = 12,
                                      .patch_size = 4,
                                      .window_size = 16});
    test::WriteRandom(folder_.path() / "tower", tower, tower.config().ToPublished());
    test::WriteLetterTokenizer(folder_.path());
    CHECK_OK(FileSystem().WriteFile(file(), kJob));
  }

  std::filesystem::path file() const { return folder_.path() / "job.yaml"; }

  // The metrics of each step, all on the same packs.
  std::vector<Metrics> Train(const std::vector<Clips>& packs, int ranks, Overrides overrides,
                             at::Device device = at::kCPU) const {
    overrides.push_back(absl::StrCat("train.micro_batches=", packs.size()));
    std::vector<Metrics> steps;
    test::RunRanksStrictly(ranks, device, [&](const parallel::Group& group) {
      const test::RecipeFromFile job(file(), overrides);
      const Inputs inputs = job.recipe->Needs();
      CHECK_OK(inputs.prepare(Never));
      std::vector<data::Batch> own;
      for (size_t i = group.rank(); i < packs.size(); i += ranks)
        own.push_back(test::MadeUpPack(inputs, catalog_, packs[i]));
      Stepper stepper(*job.recipe, group, job.spec.train());
      stepper.Initialize();
      for (int step = 1; step <= 3; ++step) {
        const int64_t reads = test::HostReads();
        const Metrics metrics = stepper.Run(step, own).metrics;
        EXPECT_EQ(test::HostReads() - reads, device.is_cpu() ? 0 : 1);
        if (group.rank() == 0) steps.push_back(metrics);
      }
    });
    return steps;
  }

  test::TemporaryFolder folder_;
  const dataset::Catalog catalog_ = test::MixedCatalog(8);
  // Both kinds; only labels; no label; and nothing at all.
  const std::vector<Clips> packs_{
      {ClipOf(2, 1), ClipOf(0, 0), ClipOf(3, 7)}, {ClipOf(0, 2), ClipOf(0, 4)}, {ClipOf(1, 0)}, {}};
};

void ExpectSame(const std::vector<Metrics>& actual, const std::vector<Metrics>& expected,
                double tolerance = 1e-4) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t step = 0; step < actual.size(); ++step) {
    for (const auto& [name, value] : expected[step]) {
      EXPECT_GT(value, 0) << name;
      EXPECT_NEAR(actual[step].at(name), value, tolerance * value)
          << name << " of step " << step + 1;
    }
  }
}

TEST_F(Unified, ASamplesLossIsTheSameAloneAndInAPack) {
  Clips together;
  std::vector<Clips> alone;
  for (const Clips& pack : packs_) {
    for (const dataset::Clip& clip : pack)
      alone.push_back({*together.insert(together.begin(), clip)});
  }
  for (const char* weights : {"unified.reweight_text=false", "unified.reweight_text=true"}) {
    ExpectSame(Train({together}, 1, {weights}), Train(alone, 1, {weights}));
  }
}

TEST_F(Unified, EachLossIsAMeanOverTheStepsTokens) {
  const auto first_step = [&](const std::vector<Clips>& packs, const Overrides& overrides = {}) {
    return Train(packs, 1, overrides).front();
  };
  const Metrics one = first_step({packs_[0]}), other = first_step({packs_[1], packs_[2]}),
                all = first_step(packs_);
  // Two of the first video's four frames are given, and so is the edit's source.
  EXPECT_EQ(one.at("noised_tokens"), (2 + 4) * 2 * 3);
  EXPECT_EQ(one.at("labels"), catalog_.sample(0).captions.front().size() + 1);
  for (const auto& [loss, count] :
       {std::pair("text_loss", "labels"), std::pair("flow_loss", "noised_tokens")}) {
    EXPECT_NEAR(all.at(loss),
                (one.at(loss) * one.at(count) + other.at(loss) * other.at(count)) / all.at(count),
                1e-4);
  }
  EXPECT_NEAR(all.at("loss"), 0.25 * all.at("text_loss") + all.at("flow_loss"), 1e-4);

  double sum = 0, weights = 0;
  for (const dataset::Clip& clip : packs_[1]) {
    const Metrics own = first_step({{clip}});
    sum += std::sqrt(own.at("labels")) * own.at("text_loss");
    weights += std::sqrt(own.at("labels"));
  }
  EXPECT_NEAR(first_step({packs_[1]}, {"unified.reweight_text=true"}).at("text_loss"),
              sum / weights, 1e-4);
}

TEST_F(Unified, WorkersAgreeWhateverTheirPacksLack) {
  for (const char* frozen : {"unified.freeze=[]", "unified.freeze=[language_model]",
                             "unified.detach_understanding=true"}) {
    const std::vector<Metrics> expected = Train(packs_, 1, {frozen});
    for (const auto& [ranks, preset] :
         {std::pair(2, "ddp"), {4, "zero2"}, {2, "fsdp"}, {4, "fsdp"}, {4, "hsdp"}}) {
      SCOPED_TRACE(absl::StrCat(frozen, " ", ranks, " ", preset));
      ExpectSame(
          Train(packs_, ranks,
                {frozen, absl::StrCat("train.parallel=", preset), "train.recompute=['*.1']"}),
          expected);
    }
  }
}

TEST_F(Unified, TrainsOnAnotherDeviceWithOneReadAStep) {
  const Overrides spread{"train.parallel=fsdp", "train.recompute=['*']", "train.precision=bf16"};
  ExpectSame(Train(packs_, 4, spread, test::FakeDevice()), Train(packs_, 1, {}), 0.2);
}

TEST_F(Unified, EvaluatesEditsAndDescribesOnAnotherDevice) {
  const at::NoGradGuard no_grad;
  const at::Device device = test::FakeDevice();
  const test::RecipeFromFile job(file());
  Recipe& recipe = *job.recipe;
  const Inputs inputs = recipe.Needs();
  CHECK_OK(inputs.prepare(Never));
  for (const auto& named : recipe.Parts().front().module->Parameters()) {
    named.parameter->value = nn::InitialValue(named, RandomKey(1)).to(device);
  }
  std::vector<absl::StatusOr<data::Batch>> prompts;
  for (const Prompt& prompt : inputs.prompts) {
    data::Row row{.prompt = true};
    const media::Info info = catalog_.items()[prompts.empty() ? 1 : 0];
    CHECK_OK(prompt.complete(
        [&](const std::string& path) { return dataset::Track{"", {.path = path}, info}; }, row));
    for (const Encoder& encoder : inputs.encoders) {
      if (!Applies(encoder, row)) continue;
      CHECK_OK(encoder.model.Load(device, Never));
      const media::Window& window = WindowOf(encoder, row);
      const at::Tensor pixels =
          at::ones({window.frames, window.size.height, window.size.width, 3}, at::kByte);
      row.fields[encoder.field] = Must(encoder.encode(
          {.frames = window.frames, .device = device, .views = {pixels.to(device)}}));
      EXPECT_EQ(row.fields[encoder.field].sizes(),
                at::IntArrayRef(encoder.shape(window.frames, window.size)));
    }
    prompts.emplace_back(inputs.collate({&row, 1}));
  }
  recipe.TakePrompts(prompts);
  int64_t passes = 0;
  EXPECT_EQ(Must(recipe.Generate(0, device, [&] { return ++passes < 0; })).size(0), 9);
  EXPECT_EQ(passes, recipe.Generates().passes);
  EXPECT_LE(Must(recipe.Caption(0, Never)).size(), 3);
  const data::Batch pack =
      data::ToDevice(test::MadeUpPack(inputs, catalog_, {ClipOf(3, 7)}), device);
  EXPECT_GT(recipe.Evaluate(pack, RandomKey(0)).scores.at("loss_video_edit").item<double>(), 0);
}

}  // namespace
}  // namespace vtrain::engine
