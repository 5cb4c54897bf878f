// Every way to spread and store the autoencoder gives the steps of one plain process.
#include "worker/engine/stepper.h"

#include "tests/worker/engine/spread_training.h"

namespace vtrain::engine {
namespace {

void ExpectSameMetrics(const std::vector<StepResult>& actual,
                       const std::vector<StepResult>& expected) {
  ASSERT_EQ(actual.size(), 3);
  ASSERT_EQ(expected.size(), 3);
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_EQ(actual[i].outcome, StepResult::Outcome::kUpdated);
    for (const auto& [name, value] : expected[i].metrics) {
      EXPECT_NEAR(actual[i].metrics.at(name), value, 1e-4 * value) << name << ", step " << i + 1;
    }
  }
}

class PresetTest : public testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(PresetTest, FollowsOneProcessWithDropoutAndWithOrWithoutRecomputation) {
  const auto& [preset, device_name] = GetParam();
  const at::Device device = device_name == "fake" ? test::FakeDevice() : at::kCPU;
  const std::string dropout = "autoencoder.model.config.dropout=0.3";
  const std::vector<StepResult> plain = TrainAutoencoder(1, device, {dropout});
  for (const int ranks : {1, 2, 4}) {
    for (const std::string recompute : {"train.recompute=[]", "train.recompute=['*']"}) {
      SCOPED_TRACE(absl::StrCat(ranks, " ranks, ", recompute));
      ExpectSameMetrics(
          TrainAutoencoder(ranks, device, {dropout, recompute, "train.parallel=" + preset}), plain);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, PresetTest,
                         testing::Combine(testing::Values("ddp", "zero1", "zero2", "fsdp", "hsdp"),
                                          testing::Values("cpu", "fake")),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" + std::get<1>(test.param);
                         });

TEST(Stepper, AnotherDeviceGivesTheCpusSteps) {
  ExpectSameMetrics(TrainAutoencoder(2, test::FakeDevice(), {"optimizer.offload=true"}),
                    TrainAutoencoder(1, at::kCPU, {}));
  const Overrides wan22{"autoencoder.model.config.is_residual=true",
                        "autoencoder.model.config.patch_size=2"};
  ExpectSameMetrics(TrainAutoencoder(2, test::FakeDevice(), wan22),
                    TrainAutoencoder(1, at::kCPU, wan22));
}

TEST(Stepper, CudnnTimesItsAlgorithmsOnlyIfAsked) {
  TrainAutoencoder(1, at::kCPU, {"train.autotune=true"});
  EXPECT_TRUE(at::globalContext().benchmarkCuDNN());
  TrainAutoencoder(1, at::kCPU, {});
  EXPECT_FALSE(at::globalContext().benchmarkCuDNN());
}

TEST(Stepper, DropoutChangesTheSteps) {
  EXPECT_NE(TrainAutoencoder(1, at::kCPU, {"autoencoder.model.config.dropout=0.3"}).back().metrics,
            TrainAutoencoder(1, at::kCPU, {}).back().metrics);
}

TEST(Stepper, FrozenBlocksWorkShardedAndRecomputed) {
  const std::string frozen = "optimizer.freeze=[encoder.*, decoder.up_blocks.1.*, '*.gamma']";
  ExpectSameMetrics(
      TrainAutoencoder(2, at::kCPU, {frozen, "train.parallel=fsdp", "train.recompute=['*']"}),
      TrainAutoencoder(1, at::kCPU, {frozen}));
}

TEST(Stepper, SixteenBitStepsStayNearFp32AndDoNotDependOnSharding) {
  const std::vector<StepResult> exact = TrainAutoencoder(1, at::kCPU, {});
  for (const std::string precision : {"train.precision=bf16", "train.precision=fp16"}) {
    SCOPED_TRACE(precision);
    const std::vector<StepResult> rounded = TrainAutoencoder(1, at::kCPU, {precision});
    const Overrides sharded{precision, "train.parallel=fsdp", "train.recompute=['*']"};
    const std::vector<StepResult> on_device = TrainAutoencoder(2, test::FakeDevice(), sharded);
    for (size_t i = 0; i < exact.size(); ++i) {
      const double loss = exact[i].metrics.at("loss");
      EXPECT_NE(rounded.at(i).metrics.at("loss"), loss);
      EXPECT_NEAR(rounded.at(i).metrics.at("loss"), loss, 0.02 * loss);
      EXPECT_NEAR(on_device.at(i).metrics.at("loss"), loss, 0.02 * loss);
    }
    // After an update, the order of a sum can decide which way a weight rounds to 16 bits.
    const double norm = rounded.at(0).metrics.at("grad_norm");
    EXPECT_NEAR(TrainAutoencoder(2, at::kCPU, sharded).at(0).metrics.at("grad_norm"), norm,
                1e-4 * norm);
  }
}

TEST(FakeDevice, RefusesCpuTensorsAndCountsReads) {
  const at::Tensor x = at::ones({2}, at::device(test::FakeDevice()));
  EXPECT_THROW(x + at::ones({2}), c10::Error);
  const int64_t before = test::HostReads();
  EXPECT_EQ((x + x).sum().item<float>(), 4);
  EXPECT_EQ(test::HostReads() - before, 1);
}

}  // namespace
}  // namespace vtrain::engine
