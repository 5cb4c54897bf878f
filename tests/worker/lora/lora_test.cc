#include "worker/lora/lora.h"

#include <gtest/gtest.h>

#include "tests/support/temporary_folder.h"
#include "tests/worker/lora/adapted_recipe.h"

namespace vtrain::lora {
namespace {

using checkpoint::NamedTensors;
using test::FailsWith;
using test::Must;
using testing::ElementsAre;

TEST(Attach, ChoosesLayersByPatternOrElseAllInBlocks) {
  EXPECT_THAT(test::AdaptedRecipe({"head", "blocks.[02].w*", "blocks.2.widen"}).adapters.layers,
              ElementsAre("head", "blocks.0.widen", "blocks.2.widen"));
  EXPECT_THAT(test::AdaptedRecipe().adapters.layers,
              testing::AllOf(testing::SizeIs(6), testing::Each(testing::StartsWith("blocks."))));
}

TEST(Attach, RefusesAPatternThatMatchesNothing) {
  test::Perceptron model;
  EXPECT_TRUE(FailsWith(Attach(model, {"head", "blocks.1.wide"}, 4, 4),
                        "'blocks.1.wide' matches no linear layer; the nearest are "
                        "'blocks.1.widen', 'blocks.0.widen', 'blocks.2.widen'"));
  EXPECT_TRUE(FailsWith(Attach(model, {"narrow"}, 4, 4), "as '*.narrow' does"));
  EXPECT_TRUE(FailsWith(Attach(model, {"blocks.1"}, 4, 4), "matches no linear layer"));
  for (const nn::NamedParameter& named : model.Parameters()) EXPECT_FALSE(named.parameter->fixed);
}

TEST(WriteMerged, SumsInFp32AndKeepsTheBasesTypes) {
  const test::TemporaryFolder folder;
  FileSystem files;
  const Adapters adapters{.layers = {"layer"}, .rank = 2, .alpha = 3};
  const NamedTensors trained{{"layer.lora_A.weight", engine::Noise({2, 8}, RandomKey(1), {})},
                             {"layer.lora_B.weight", engine::Noise({4, 2}, RandomKey(2), {})}};
  NamedTensors base{{"layer.weight", engine::Noise({4, 8}, RandomKey(3), at::kBFloat16)},
                    {"layer.bias", at::ones({4})}};
  ASSERT_OK(WriteMerged(files, folder.path() / "merged", {}, adapters, base, trained));
  const NamedTensors merged = Must(
      checkpoint::ReadSafetensors(folder.path() / "merged/diffusion_pytorch_model.safetensors"));
  const at::Tensor change =
      1.5 * trained.at("layer.lora_B.weight").mm(trained.at("layer.lora_A.weight"));
  EXPECT_TRUE(merged.at("layer.weight").equal((base["layer.weight"] + change).to(at::kBFloat16)));
  EXPECT_EQ(merged.at("layer.weight").scalar_type(), at::kBFloat16);
  EXPECT_EQ(merged.at("layer.bias").scalar_type(), at::kFloat);

  EXPECT_TRUE(FailsWith(WriteMerged(files, folder.path(), {}, adapters, base, {}),
                        "no adapter of rank 2 for layer"));
  base["layer.weight"] = at::ones({8, 4});
  EXPECT_TRUE(FailsWith(WriteMerged(files, folder.path(), {}, adapters, base, trained),
                        "no layer.weight that fits"));
}

}  // namespace
}  // namespace vtrain::lora
