// The autoencoder with a discriminator and LPIPS, under every way to spread and store it.
#include <algorithm>
#include <cmath>

#include "tests/worker/engine/spread_training.h"
#include "worker/models/lpips/lpips.h"
#include "worker/models/patch_gan/patch_gan.h"

namespace vtrain::engine {
namespace {

// The scripts' rate, and a wide eps: AdamW would turn the rounding of a gradient near zero into a
// whole step, which moves units across LeakyReLU's kink, where the next gradient jumps.
Overrides Gan(const Overrides& more) {
  const std::string network =
      "autoencoder.discriminator={layers: 2, width: 4, dropout: 0.3, loss: vanilla, "
      "penalty_weight: 0.1, lecam_weight: 0.1, lecam_decay: 0.5}";
  Overrides all{network, "autoencoder.discriminator.optimizer={lr: 1e-5, eps: 1e-3, clip_norm: 1}",
                "optimizer={lr: 1e-5, eps: 1e-3, clip_norm: 10}",
                "autoencoder.loss.learn_logvar=true"};
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

// Means of logits may lie near zero, where their size says nothing of their accuracy.
void ExpectNear(const StepResult& actual, const StepResult& expected, double tolerance) {
  ASSERT_EQ(actual.outcome, StepResult::Outcome::kUpdated);
  for (const auto& [name, value] : expected.metrics) {
    EXPECT_NEAR(actual.metrics.at(name), value, tolerance * std::max(std::abs(value), 0.1)) << name;
  }
}

void ExpectSameSteps(const std::vector<StepResult>& actual,
                     const std::vector<StepResult>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    SCOPED_TRACE(absl::StrCat("step ", i + 1));
    ExpectNear(actual[i], expected[i], 1e-4);
  }
}

class GanTest : public testing::TestWithParam<std::string> {
 protected:
  const std::string updates_ = "autoencoder.discriminator.updates=" + GetParam();
};

TEST_P(GanTest, EveryPresetFollowsOneProcess) {
  const std::vector<StepResult> plain = TrainAutoencoder(1, at::kCPU, Gan({updates_}));
  EXPECT_GT(plain.at(1).metrics.at("discriminator/penalty"), 0);
  EXPECT_GT(plain.at(2).metrics.at("adversarial_weight"), 0);
  for (const std::string preset : {"ddp", "zero1", "zero2", "fsdp", "hsdp"}) {
    for (const std::string recompute : {"train.recompute=[]", "train.recompute=['*']"}) {
      SCOPED_TRACE(absl::StrCat(preset, ", ", recompute));
      const Overrides spread = Gan({updates_, recompute, "train.parallel=" + preset});
      ExpectSameSteps(TrainAutoencoder(preset == "hsdp" ? 4 : 2, at::kCPU, spread), plain);
    }
  }
}

// The devices draw dropout differently.
TEST_P(GanTest, AnotherDeviceGivesTheCpusSteps) {
  const Overrides job =
      Gan({updates_, "autoencoder.discriminator.dropout=0", "train.parallel=fsdp"});
  ExpectSameSteps(TrainAutoencoder(2, test::FakeDevice(), job), TrainAutoencoder(1, at::kCPU, job));
}

// Its decoder branches, and has operations after its last layer.
TEST_P(GanTest, WfVaeWithItsWaveletLossWorksShardedOnAnotherDevice) {
  const std::string model =
      "autoencoder.model={architecture: wf_vae, config: {base_channels: 8, norm_type: layernorm, "
      "encoder_energy_flow_hidden_size: 8, decoder_energy_flow_hidden_size: 8}}";
  Overrides job = Gan({updates_, model, "autoencoder.discriminator.dropout=0",
                       "autoencoder.loss.wavelet_weight=0.1"});
  const std::vector<StepResult> plain = TrainAutoencoder(1, at::kCPU, job, /*steps=*/2);
  EXPECT_GT(plain.at(0).metrics.at("wavelet"), 0);
  job.insert(job.end(), {"train.parallel=fsdp", "train.recompute=['*']"});
  ExpectSameSteps(TrainAutoencoder(2, test::FakeDevice(), job, /*steps=*/2), plain);
}

INSTANTIATE_TEST_SUITE_P(All, GanTest, testing::Values("simultaneous", "alternating"),
                         [](const auto& test) { return test.param; });

TEST(Gan, SixteenBitStepsWithLpipsStayNearFp32) {
  const test::TemporaryFolder folder;
  models::Lpips lpips(models::Lpips::Network::kVgg);
  NamedTensors weights;
  for (const auto& named : lpips.Parameters()) {
    weights[named.name] = nn::InitialValue(named, RandomKey(1));
  }
  const std::filesystem::path file = folder.path() / "vgg.safetensors";
  CHECK_OK(checkpoint::WriteSafetensors(
      weights, *test::Must(FileSystem().Open(file, FileSystem::Mode::kReplace))));
  const auto job = [&](const std::string& precision) {
    return Gan({"autoencoder.lpips.vgg.from=" + file.string(),
                "autoencoder.loss.perceptual_weight=1", "autoencoder.discriminator.dropout=0",
                "autoencoder.discriminator.penalty_weight=0", "train.precision=" + precision,
                "train.parallel=fsdp", "train.recompute=['*']"});
  };
  const StepResult exact = TrainAutoencoder(1, at::kCPU, job("fp32"), /*steps=*/1).at(0);
  EXPECT_GT(exact.metrics.at("perceptual"), 0);
  ExpectNear(TrainAutoencoder(2, test::FakeDevice(), job("fp32"), 1).at(0), exact, 1e-4);
  ExpectNear(TrainAutoencoder(2, at::kCPU, job("fp16"), 1).at(0), exact, 0.02);
  // It has three bits fewer.
  ExpectNear(TrainAutoencoder(2, at::kCPU, job("bf16"), 1).at(0), exact, 0.16);
}

// Rounding moves units across LeakyReLU's kink, at which the penalty jumps, so it is not compared.
TEST(Gan, TheGradientPenaltyFindsALossScaleInFp16) {
  for (const StepResult& step : TrainAutoencoder(2, at::kCPU, Gan({"train.precision=fp16"}))) {
    ASSERT_EQ(step.outcome, StepResult::Outcome::kUpdated);
    EXPECT_GT(step.metrics.at("discriminator/penalty"), 0);
  }
}

TEST(Gan, NothingChangesBeforeTheStartSteps) {
  const std::vector<StepResult> without = TrainAutoencoder(1, at::kCPU, {});
  const std::vector<StepResult> with = TrainAutoencoder(
      1, at::kCPU,
      {"autoencoder.discriminator={layers: 2, start_step: 2, generator_start_step: 3}"});
  EXPECT_EQ(with.at(0).metrics, without.at(0).metrics);
  EXPECT_TRUE(with.at(1).metrics.contains("discriminator/grad_norm"));
  EXPECT_EQ(with.at(1).metrics.at("grad_norm"), without.at(1).metrics.at("grad_norm"));
  EXPECT_NE(with.at(2).metrics.at("grad_norm"), without.at(2).metrics.at("grad_norm"));
}

TEST(PatchGan, HasTheScriptsSizes) {
  const auto count = [](models::PatchGan&& network) {
    int64_t sum = 0;
    for (const auto& named : network.Parameters()) sum += named.parameter->size();
    return sum;
  };
  EXPECT_EQ(count(models::PatchGan({.layers = 5})), 18'823'553);
  EXPECT_EQ(count(models::PatchGan({.layers = 4})), 11'744'641);
  EXPECT_EQ(models::PatchGan({.layers = 5}).LogitsPerClip({32, 256, 256}), 8 * 8 * 8);
  EXPECT_EQ(models::PatchGan({.layers = 4}).LogitsPerClip({25, 256, 256}), 7 * 16 * 16);
}

}  // namespace
}  // namespace vtrain::engine
