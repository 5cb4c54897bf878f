#include <google/protobuf/util/message_differencer.h>
#include <gtest/gtest.h>

#include "common/bucket_config.h"
#include "common/frame_rate.h"
#include "common/spec_writer.h"
#include "tests/support/data_spec.h"
#include "tests/support/must.h"

namespace vtrain::spec {
namespace {

using test::DataSpec;
using test::FailsWith;
using test::Must;
using testing::Contains;
using testing::ElementsAre;
using testing::FieldsAre;
using Case = std::pair<std::string, std::string>;

constexpr const char* kClip = "clip: {frames: 9, height: 32, width: 32}, ";
constexpr const char* kBuckets = "bucket_config: {256px: {17: [1, 2]}}, ";

void ExpectRefused(const std::string& keys, const std::string& start) {
  EXPECT_THAT(DataSpec(keys).status().message(), testing::StartsWith(start)) << keys;
}

std::vector<std::string> Sizes(const std::string& name, int grid = 16) {
  const std::string config = "bucket_config: {'" + name + "': {1: [1, 1]}}";
  const v1::JobSpec spec = Must(DataSpec(absl::StrCat(config, ", bucket_grid: ", grid)));
  const std::vector<BucketResolution> resolutions = Must(ParseBucketConfig(spec.data()));
  std::vector<std::string> sizes;
  for (const Aspect& aspect : resolutions.front().aspects) {
    sizes.push_back(absl::StrCat(aspect.name, " ", aspect.height, "x", aspect.width));
  }
  return sizes;
}

TEST(FrameRate, RoundedNtscRatesMeanTheExactOnes) {
  const std::pair<const char*, Rational> cases[] = {
      {"16", {16, 1}},           {"24.0", {24, 1}},         {"12.5", {25, 2}},
      {"0.99", {99, 100}},       {"998", {998, 1}},         {"50 / 2", {25, 1}},
      {"23.976", {24000, 1001}}, {"23.98", {24000, 1001}},  {"29.97", {30000, 1001}},
      {"59.94", {60000, 1001}},  {"14.985", {15000, 1001}}, {"24000/1001", {24000, 1001}}};
  for (const auto& [text, rate] : cases) EXPECT_EQ(Must(ParseFrameRate(text)), rate) << text;
  for (const char* text : {"0", "-1", "1/0", "0/1", "-1/-1", "nan", "inf", "1e9", "x", "1/2/3"}) {
    EXPECT_TRUE(FailsWith(ParseFrameRate(text), "expected a rate")) << text;
  }
}

TEST(DataSection, NeedsAClipExactlyWhereOneIsCut) {
  ExpectRefused("", "data.clip: is required");
  ExpectRefused("clip: {height: 8, width: 8}", "data.clip.frames: is required");
  ExpectRefused("clip: {frames: 1, height: 8}", "data.clip.width: is required");
  ExpectRefused(absl::StrCat(kBuckets, "validation_split: 0.1"), "data.clip: is required, as the");
  ExpectRefused(absl::StrCat(kBuckets, kClip), "data.clip: has no effect");
  ASSERT_OK(DataSpec(kBuckets).status());
  ASSERT_OK(DataSpec(absl::StrCat(kBuckets, kClip, "validation: [{path: /b}]")).status());
}

TEST(DataSection, RefusesKeysThatContradictOrDoNothing) {
  const Case cases[] = {
      {"fps: fast", "data.fps: expected a rate"},
      {"fps: 8, frame_stride: 2", "data.frame_stride: give this or data.fps"},
      {"fps: 8, max_frame_stride: 2", "data.max_frame_stride: give this or data.fps"},
      {"fps: 8, max_fps: 8", "data.max_fps: give this or data.fps"},
      {"max_fps: 8, frame_stride: 2", "data.frame_stride: give this or data.max_fps"},
      {"frame_stride: 2, max_frame_stride: 2", "data.max_frame_stride: must be above"},
      {"bucket_grid: 32", "data.bucket_grid: has no effect"},
      {"image_batch_size: 4", "data.image_batch_size: has no effect"},
      {"length_step: 2", "data.length_step: has no effect"},
      {"length_order: in_turn", "data.length_order: has no effect"},
      {"min_frames: 1, length_order: rounds, image_ratio: 0.5", "data.image_ratio: its steps"},
      {"min_frames: 6", "data.min_frames: must be at least data.length_step, 4, below"},
      {"validation: [{path: /b, weight: 2}]", "data.validation[0].weight: has no effect"},
      {"validation: [{path: /b}], validation_split: 0.1", "data.validation_split: give this or"},
      {"validation: [{path: /b, layout: frames, base: /c}]", "data.validation[0].base: has no"},
      {"validation: [{path: /b, layout: tree, frames_fps: 8}]", "data.validation[0].frames_fps: "},
  };
  for (const auto& [keys, start] : cases) ExpectRefused(kClip + keys, start);
  for (const std::string key : {"batch_size", "min_frames", "image_batch_size", "length_step"}) {
    ExpectRefused(kBuckets + key + ": 2", "data." + key + ": has no effect");
  }
  ExpectRefused(absl::StrCat(kBuckets, "image_ratio: 0.5"), "data.image_ratio: has no effect");
  ExpectRefused("bucket_config: {64px: {1: [1, 1]}}, max_fps: 8", "data.max_fps: has no effect");
  ExpectRefused("clip: {frames: 1, height: 8, width: 8}, image_ratio: 0.5", "data.image_ratio: ");
}

TEST(DataSection, ASplitCountsAsValidationData) {
  const std::vector<std::string> overrides{"train.steps=0", "checkpoint.best_metric=val/psnr"};
  EXPECT_TRUE(FailsWith(DataSpec(kClip, overrides), "needs data.validation"));
  ASSERT_OK(DataSpec(absl::StrCat(kClip, "validation_split: 0.1"), overrides).status());
}

TEST(BucketConfig, HasOpenSorasSizes) {
  EXPECT_THAT(Sizes("256px"), testing::UnorderedElementsAre(
                                  "2.39:1 160x400", "2:1 176x368", "16:9 192x336", "3:2 208x320",
                                  "4:3 224x288", "1:1 256x256", "1:2.39 400x160", "1:2 368x176",
                                  "9:16 336x192", "2:3 320x208", "3:4 288x224"));
  EXPECT_THAT(Sizes("256px", 32),
              testing::UnorderedElementsAre("2.39:1 160x416", "2:1 192x352", "16:9 192x352",
                                            "3:2 224x288", "1:1 256x256", "1:2.39 416x160",
                                            "1:2 352x192", "9:16 352x192", "2:3 288x224"));
  EXPECT_THAT(Sizes("360p"), testing::AllOf(Contains("16:9 352x656"), Contains("1:1 480x480")));
  EXPECT_THAT(Sizes("256px_ar9:16"), ElementsAre("9:16 336x192"));
  EXPECT_THAT(Sizes("256px_ar4:1"), ElementsAre("4:1 128x512"));
  EXPECT_THAT(Sizes("256px_max"), ElementsAre("3:2 208x320"));
  EXPECT_THAT(Sizes("16px"), ElementsAre(testing::EndsWith(" 16x16"), testing::EndsWith(" 16x16")));
}

constexpr const char* kEveryForm = R"yaml(bucket_config: {
    144p: {1: [1.0, 475], 51: "(0.5, 8)", 102: [[0.5, 0.33], 5], 204: " ( (1, 0.1) , 2 ) "},
    "256px_ar2.39:1": {9: [1e-7, 1], 17: "(0.0, None)", 33: [0, null], 49: [1, 0], 65: None,
                       81: null}})yaml";

TEST(BucketConfig, ReadsListsTuplesAndEntriesThatAreOff) {
  const auto resolutions = Must(ParseBucketConfig(Must(DataSpec(kEveryForm)).data()));
  ASSERT_EQ(resolutions.size(), 2);
  const auto off = [](int frames) { return FieldsAre(frames, 0, 0, 0); };
  EXPECT_THAT(resolutions[0].lengths,
              ElementsAre(off(81), off(65), off(49), off(33), off(17), FieldsAre(9, 1e-7, 0, 1)));
  EXPECT_THAT(resolutions[1].lengths,
              ElementsAre(FieldsAre(204, 1, 0.1, 2), FieldsAre(102, 0.5, 0.33, 5),
                          FieldsAre(51, 0.5, 0, 8), FieldsAre(1, 1, 0, 475)));
}

TEST(BucketConfig, NamesTheKeyAtFault) {
  const Case cases[] = {
      {"big: {1: [1, 1]}", ".big: is not a resolution"},
      {"8px: {1: [1, 1]}", ".8px: is smaller than data.bucket_grid, 16"},
      {"16000px: {1: [1, 1]}", ".16000px: at 2.39:1, a side would be over"},
      {"64px_min: {1: [1, 1]}", ".64px_min: the suffix must be"},
      {"'64px_ar1:0': {1: [1, 1]}", ".64px_ar1:0: the suffix must be"},
      {"64px: [1, 1]", ".64px: expected lengths"},
      {"64px: {0: [1, 1]}", ".64px.0: is not a number of frames"},
      {"64px: {9: [1, 1], 09: [1, 1]}", ".64px.9: is set twice"},
      {"64px: {9: 4}", ".64px.9: expected [keep probability, batch size]"},
      {"64px: {9: [4, 1]}", ".64px.9: expected a probability from 0 to 1, not '4'"},
      {"64px: {9: [[1], 1]}", ".64px.9: expected a probability"},
      {"64px: {9: [1, 1, 1]}", ".64px.9: expected a probability"},
      {"64px: {9: [1, 0.5]}", ".64px.9: expected a batch size"},
      {"64px: {9: [0, 1], 17: [[1, 1], 1]}", ": keeps nothing"},
  };
  for (const auto& [config, start] : cases) {
    ExpectRefused("bucket_config: {" + config + "}", "data.bucket_config" + start);
  }
  for (const std::string frames : {"1", "9"}) {
    EXPECT_TRUE(FailsWith(DataSpec("bucket_config: {64px: {" + frames + ": (1.0, 8)}}"),
                          "write a tuple as [1.0, 8] or in quotes"));
  }
}

TEST(BucketConfig, SurvivesBeingWrittenAndGuardsAResume) {
  const v1::JobSpec before = Must(DataSpec(kEveryForm));
  const auto reread = [&](const std::vector<std::string>& overrides) {
    return Must(test::ResolveYaml(ToYaml(before), overrides));
  };
  EXPECT_TRUE(google::protobuf::util::MessageDifferencer::Equals(reread({}), before));
  ASSERT_OK(CheckResumable(before, reread({})));
  ASSERT_OK(CheckResumable(before, reread({"data.validation=[{path: /b}]",
                                           "data.clip={frames: 1, height: 8, width: 8}"})));
  EXPECT_TRUE(FailsWith(CheckResumable(before, reread({"data.bucket_config.144p={1: [1, 2]}"})),
                        "data.bucket_config.144p: differs"));
  const v1::JobSpec shorter = Must(DataSpec(kClip, {"data.clip.frames=5"}));
  EXPECT_TRUE(FailsWith(CheckResumable(Must(DataSpec(kClip)), shorter), "clip.frames: differs"));
}

}  // namespace
}  // namespace vtrain::spec
