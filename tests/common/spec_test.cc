#include <limits>

#include <google/protobuf/util/message_differencer.h>
#include <gtest/gtest.h>

#include "common/file_system.h"
#include "common/spec_combinations.h"
#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "common/spec_writer.h"
#include "common/status.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"

namespace vtrain::spec {
namespace {

using test::FailsWith;
using test::Must;

constexpr const char* kMinimal = R"(output: runs/first
data:
  train: [{path: clips}]
  clip: {frames: 9, height: 32, width: 32}
autoencoder:
  model: {architecture: wan, config: {base_dim: 16, dim_mult: [1, 2], is_residual: true}}
train:
  steps: 10
)";

class SpecTest : public testing::Test {
 protected:
  absl::StatusOr<v1::JobSpec> Read(const std::string& text,
                                   const std::vector<std::string>& overrides = {}) {
    VT_RETURN_IF_ERROR(FileSystem().WriteFile(folder_.path() / "job.yaml", text));
    VT_ASSIGN_OR_RETURN(const LoadedSpec loaded, Load(folder_.path() / "job.yaml", overrides));
    const absl::StatusOr<v1::JobSpec> spec = Resolve(loaded.spec);
    return spec.ok() ? spec : loaded.Locate(spec.status());
  }

  test::TemporaryFolder folder_;
};

TEST_F(SpecTest, FillsInDefaultsAndMakesPathsAbsolute) {
  const v1::JobSpec spec = Must(Read(kMinimal, {"resources.workers=2"}));
  EXPECT_EQ(spec.name(), "first");
  EXPECT_EQ(spec.data().train(0).path(), canonical(folder_.path()) / "clips");
  EXPECT_EQ(spec.train().micro_batches(), 2);
  EXPECT_EQ(spec.optimizer().beta2(), 0.999);
  EXPECT_EQ(spec.train().precision(), v1::PRECISION_FP32);
}

TEST_F(SpecTest, AnExplicitZeroIsNotADefault) {
  EXPECT_EQ(Must(Read(kMinimal, {"checkpoint.keep=0"})).checkpoint().keep(), 0);
}

TEST_F(SpecTest, AStringStandsForAListOfOne) {
  EXPECT_THAT(Must(Read(kMinimal, {"train.recompute=decoder.*"})).train().recompute(),
              testing::ElementsAre("decoder.*"));
}

TEST_F(SpecTest, ADiscriminatorIsOffUnlessItHasASection) {
  const std::string on = "autoencoder.discriminator={}", off = "autoencoder.discriminator=null";
  EXPECT_FALSE(Must(Read(kMinimal)).autoencoder().has_discriminator());
  EXPECT_EQ(Must(Read(kMinimal, {on})).autoencoder().discriminator().layers(), 4);
  EXPECT_FALSE(Must(Read(kMinimal, {on, off})).autoencoder().has_discriminator());
}

TEST_F(SpecTest, NamesTheLineAndKeyAtFault) {
  const std::pair<const char*, const char*> cases[] = {
      {"  sede: 1", "job.yaml:9: train.sede: unknown key; did you mean 'seed'?"},
      {"  steps: 20", "job.yaml:9: train.steps: is set twice"},
      {"  micro_batches: 1\n  microBatches: 2", "job.yaml:10: train.microBatches: is set twice"},
      {"  seed: 1.5", "job.yaml:9: train.seed: expected a whole number, not '1.5'"},
      {"  seed: 1e12", "train.seed: 1e12 is too large"},
      {"  seed:", "train.seed: has no value"},
      {"  seed: [1]", "train.seed: expected a single value"},
      {"  precision: fp8", "train.precision: 'fp8' is not one of: fp32"},
      {"optimizer: {lr: 0}", "job.yaml:9: optimizer.lr: must be above 0, not 0"},
      {"optimizer: {lr: nan}", "optimizer.lr: expected a number"},
      {"optimizer: 3", "job.yaml:9: optimizer: expected keys and values"},
      {"  micro_batches: 3\nresources: {workers: 2}", "job.yaml:10: resources.workers: 2 does not"},
      {"name: café\n# caf\xe9", "job.yaml:10: the file mixes UTF-8 with another encoding"},
      {"\tseed: 1", "indent with spaces, not tabs"},
      {"name: [", "not valid YAML"},
      {"---\nname: x", "holds more than one spec"},
  };
  for (const auto& [line, message] : cases) {
    EXPECT_TRUE(FailsWith(Read(absl::StrCat(kMinimal, line, "\n")), message));
  }
  EXPECT_TRUE(FailsWith(Read("{name: a}\n,"), "job.yaml:2: not valid YAML"));
  EXPECT_TRUE(FailsWith(Read("# nothing\n"), "job.yaml: is empty"));
  EXPECT_TRUE(FailsWith(Read("output: x\n"), "job.yaml: data: is required"));
}

TEST_F(SpecTest, ReadsJsonAsPythonWritesIt) {
  const v1::JobSpec spec = Must(Read(R"({"name": "\ud83c\udfac \\ud83c", "output": "run",
      "data": {"train": [{"path": "a"}], "clip": {"frames": 1, "height": 8, "width": 8}},
      "autoencoder": {"model": {"architecture": "wan"}}, "train": {"steps": 1}})"));
  EXPECT_EQ(spec.name(), "🎬 \\ud83c");
}

TEST_F(SpecTest, ReadsWhatWindowsEditorsSave) {
  const std::string windows_1252 = absl::StrCat(kMinimal, "name: caf\xe9\r\n");
  std::string utf16 = "\xff\xfe";
  for (const char c : windows_1252) utf16 += {c, '\0'};
  EXPECT_EQ(Must(Read(windows_1252)).name(), "café");
  EXPECT_EQ(Must(Read(utf16)).name(), "café");
}

TEST_F(SpecTest, RefusesAValueThatContainsItself) {
  EXPECT_TRUE(FailsWith(Read("autoencoder: {model: {config: {a: &a [*a]}}}"), "too deeply nested"));
}

TEST_F(SpecTest, OverridesAnyValue) {
  const v1::JobSpec spec =
      Must(Read(kMinimal, {"train.steps=1e3", "name=a: [b=c", "data.train[1].path=/more",
                           "data.validation=[{path: /held}]", "optimizer.schedule=Cosine",
                           "autoencoder.model.config.base_dim=8"}));
  EXPECT_EQ(spec.train().steps(), 1000);
  EXPECT_EQ(spec.name(), "a: [b=c");
  EXPECT_EQ(spec.data().train(1).path(), "/more");
  EXPECT_EQ(spec.data().validation(0).path(), "/held");
  EXPECT_EQ(spec.optimizer().schedule(), v1::SCHEDULE_COSINE);
  EXPECT_EQ(spec.autoencoder().model().config().fields().at("base_dim").number_value(), 8);
  EXPECT_EQ(spec.autoencoder().model().config().fields().size(), 3);
}

TEST_F(SpecTest, NamesTheOverrideAtFault) {
  const std::pair<const char*, const char*> cases[] = {
      {"train.step=1", "--set train.step=1: train.step: unknown key; did you mean 'steps'?"},
      {"train.steps", "expected KEY=VALUE"},
      {"train.steps=-1", "--set: train.steps: must be at least 0, not -1"},
      {"train.steps=0", "only evaluates, which needs data.validation"},
      {"train.epochs=2", "train: needs either 'steps' or 'epochs'"},
      {"train.tf32=maybe", "expected true or false"},
      {"train.shard_workers=1", "has no effect unless train.parallel is hsdp"},
      {"optimizer.min_lr=1e-5", "has no effect on a constant schedule"},
      {"optimizer.round_steps=7", "round_steps: has no effect on a constant schedule without"},
      {"train.steps.x=1", "has no key 'x'"},
      {"data.train.path=x", "as in data.train[0].path"},
      {"data.train=clips", "expected a list"},
      {"output=s3://bucket", "is not an absolute path"},
      {"autoencoder.loss.perceptual_weight=1", "set autoencoder.lpips.vgg"},
      {"autoencoder.lpips.vgg.heads=a.pth", "autoencoder.lpips.vgg.from: is required"},
      {"autoencoder.lpips.vgg.from=hf://a/b", "has no effect without loss.perceptual_weight"},
      {"autoencoder.lpips.alex.from=hf://a/b", "has no effect without data.validation"},
      {"autoencoder.model.entry=a", "has no effect without 'from'"},
      {"autoencoder.discriminator.entry=a", "has no effect without 'from'"},
      {"autoencoder.discriminator.lecam_decay=0.9", "has no effect without lecam_weight"},
      {"autoencoder.discriminator={start_step: 5, generator_start_step: 4}",
       "is before start_step"},
      {"autoencoder.discriminator.optimizer.min_lr=1", "discriminator.optimizer.min_lr: is above"},
      {"autoencoder.model.allow_missing=[a]", "has no effect without 'from'"},
  };
  for (const auto& [assignment, message] : cases) {
    EXPECT_TRUE(FailsWith(Read(kMinimal, {assignment}), message));
  }
}

TEST_F(SpecTest, ReadsBackWhatItWrites) {
  const v1::JobSpec spec = Must(Read(
      kMinimal, {"name=\"null\" \\ \n é #: $(x)", "optimizer.lr=0.00012345678901234567",
                 "autoencoder.model.from=hf://a/b", "autoencoder.model.allow_missing=['*', '1']",
                 "autoencoder.model.config.more={a: null, b: '1', c: [], d: 1e-9}"}));
  EXPECT_TRUE(google::protobuf::util::MessageDifferencer::Equals(Must(Read(ToYaml(spec))), spec))
      << ToYaml(spec);
}

TEST_F(SpecTest, RefusesWhatOnlyAProgramCanSend) {
  const v1::JobSpec valid = Must(Read(kMinimal));
  v1::JobSpec spec = valid;
  spec.mutable_optimizer()->set_lr(std::numeric_limits<double>::quiet_NaN());
  EXPECT_TRUE(FailsWith(Resolve(spec), "optimizer.lr: expected a number"));
  spec = valid;
  spec.set_output("relative");
  EXPECT_TRUE(FailsWith(Resolve(spec), "output: 'relative' is not an absolute path"));
  spec = valid;
  spec.mutable_train()->mutable_unknown_fields()->AddVarint(99, 1);
  EXPECT_TRUE(FailsWith(Resolve(spec), "train: field number 99 is unknown"));
}

TEST_F(SpecTest, AResumedRunMayChangeOnlyListedKeys) {
  const v1::JobSpec before = Must(Read(kMinimal));
  const auto check = [&](const std::vector<std::string>& overrides) {
    return CheckResumable(before, Must(Read(kMinimal, overrides)));
  };
  ASSERT_OK(check({"train.steps=20", "optimizer.lr=1", "eval.every=3", "output=/moved"}));
  EXPECT_TRUE(FailsWith(check({"train.seed=4"}), "train.seed: differs from the run"));
  EXPECT_TRUE(FailsWith(check({"data.train[0].path=x"}), "data.train: differs"));
  EXPECT_TRUE(
      FailsWith(check({"autoencoder.model.config.base_dim=8"}), "config.base_dim: differs"));
}

TEST_F(SpecTest, ARangeOfWorkersHoldsTheCountsThatDivideAStep) {
  const auto counts = [&](std::vector<std::string> overrides) -> absl::StatusOr<std::vector<int>> {
    overrides.insert(overrides.end(), {"resources.workers=8", "train.micro_batches=12"});
    VT_ASSIGN_OR_RETURN(const v1::JobSpec spec, Read(kMinimal, overrides));
    return WorkerCounts(spec);
  };
  EXPECT_THAT(Must(counts({"resources.min_workers=2"})), testing::ElementsAre(6, 4, 3, 2));
  EXPECT_THAT(
      Must(counts({"resources.min_workers=1", "train.parallel=hsdp", "train.shard_workers=3"})),
      testing::ElementsAre(6, 3));
  EXPECT_TRUE(FailsWith(counts({"resources.min_workers=7"}), "min_workers: no count from 7"));
}

TEST_F(SpecTest, SizeAndDepthAreLimitedAlsoThroughAliases) {
  const auto config = [&](const std::string& text) {
    return Read("autoencoder: {model: {config: {" + text + "}}}");
  };
  std::string bomb = "l0: &l0 [x, x]", echoes = "s: &s " + std::string(500'000, 'x');
  for (int i = 1; i < 25; ++i) {
    absl::StrAppend(&bomb, ", l", i, ": &l", i, " [*l", i - 1, ", *l", i - 1, "]");
    absl::StrAppend(&echoes, ", s", i, ": *s");
  }
  for (const std::string& text : {bomb, echoes, "a: " + std::string(2 << 20, 'x')}) {
    EXPECT_TRUE(FailsWith(config(text), "too large; the limit is 1 MiB"));
  }
  for (const std::string& text :
       {std::string("a: &a [*a]"), "a: " + std::string(5000, '[') + std::string(5000, ']')}) {
    EXPECT_TRUE(FailsWith(config(text), "too deeply nested; the limit is 32 levels"));
  }
  EXPECT_TRUE(FailsWith(Load("/dev/zero"), "too large"));

  v1::JobSpec spec = Must(Read(kMinimal));
  google::protobuf::Value* value =
      &(*spec.mutable_autoencoder()->mutable_model()->mutable_config()->mutable_fields())["a"];
  for (int i = 0; i < 32; ++i) value = value->mutable_list_value()->add_values();
  EXPECT_TRUE(FailsWith(Resolve(spec), "autoencoder.model.config: the spec is too deeply nested"));
}

}  // namespace
}  // namespace vtrain::spec
