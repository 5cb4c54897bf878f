#include <algorithm>
#include <map>
#include <set>

#include <gtest/gtest.h>

#include "tests/support/mixed_catalog.h"
#include "tests/worker/dataset/plan/plans.h"
#include "worker/dataset/plan/planners.h"
#include "worker/dataset/plan/task_geometry.h"
#include "worker/dataset/plan/task_streams.h"

namespace vtrain::dataset {
namespace {

using test::FailsWith;
using test::Must;

constexpr const char* kJob = R"(
output: /run
data: {train: [{path: /a}]}
train: {steps: 1, micro_batches: 4}
unified:
  model: {from: /model}
  encoders: {autoencoder: {from: /vae}}
  tasks:
    - {kind: text_to_image, size: 256, weight: 2}
    - {kind: text_to_video, size: 192}
    - {kind: video_edit, size: 128, max_seconds: 2, group: edits}
    - {kind: image_to_text, vision_size: 128}
  packing: {max_tokens: 8192}
)";
constexpr int kMicroBatches = 4;

int64_t Tokens(const Sample& sample, const Item& /*item*/, const Clip& clip) {
  const media::Window& window = clip.window;
  return std::ssize(sample.captions.front()) +
         int64_t{window.frames / 4 + 1} * window.size.height * window.size.width / 256;
}

struct Packs {
  explicit Packs(const std::vector<std::string>& overrides = {})
      : spec(Must(test::ResolveYaml(kJob, overrides))),
        planner(Planner::Create(spec, catalog, Tokens)) {}

  const Planner* operator->() const { return planner->get(); }
  int64_t TokensOf(const Clip& clip) const { return Tokens(catalog.sample(clip.item), {}, clip); }

  std::vector<MicroBatch> Of(int64_t first, int64_t steps) const {
    std::vector<MicroBatch> packs(steps * kMicroBatches);
    for (int i = 0; i < std::ssize(packs); ++i)
      packs[i] = (*this)->At(first + i / kMicroBatches, i % kMicroBatches);
    return packs;
  }

  Catalog catalog = test::MixedCatalog(240);
  v1::JobSpec spec;
  absl::StatusOr<std::unique_ptr<Planner>> planner;
};

// Each draw has its own.
std::vector<uint64_t> Keys(const std::vector<MicroBatch>& packs) {
  std::vector<uint64_t> keys;
  for (const MicroBatch& pack : packs) {
    for (const Clip& clip : pack.clips) keys.push_back(clip.key.value_or(RandomKey(0)).value());
  }
  return keys;
}

TEST(Packs, AreNearlyFullAndMixTheTasksByWeight) {
  const Packs packs;
  int64_t total = 0;
  std::map<int, int64_t> drawn;
  for (const MicroBatch& pack : packs.Of(0, 40)) {
    int64_t tokens = 0;
    for (const Clip& clip : pack.clips) {
      tokens += packs.TokensOf(clip);
      ++drawn[clip.task];
      EXPECT_EQ(clip.window.frames % 4, 1);
      EXPECT_EQ(packs.catalog.sample(clip.item).track("source") != nullptr, clip.task == 2);
    }
    EXPECT_EQ(pack.tokens, tokens);
    EXPECT_LE(tokens, 8192);
    total += tokens;
  }
  EXPECT_GT(total, 0.97 * 8192 * 40 * kMicroBatches);
  for (const int task : {1, 2, 3}) EXPECT_THAT(2 * drawn[task], Near(drawn[0], drawn[0] / 10));
}

TEST(Packs, LoseNoSampleAndRepeatNone) {
  const Packs packs({"unified.packing.buffer=8"});
  const std::vector<uint64_t> keys = Keys(packs.Of(0, 32));
  const std::set<uint64_t> seen(keys.begin(), keys.end());
  EXPECT_EQ(seen.size(), keys.size());
  const auto streams = Must(TaskStreams::Create(packs.spec, packs.catalog));
  for (int task = 0; task < 4; ++task) {
    for (int number = 0; number < std::ssize(keys) / 8; ++number) {
      EXPECT_TRUE(seen.contains(Keys({{{streams->At(task, number)}}}).front()))
          << task << " " << number;
    }
  }
}

TEST(Packs, EachHasItsMandatoryGroups) {
  const Packs packs(
      {"unified.packing={max_tokens: 3000, buffer: 2, mandatory: [understanding, edits]}"});
  for (const MicroBatch& pack : packs.Of(0, 40)) {
    EXPECT_LE(pack.tokens, 3000);
    for (const int task : {2, 3}) EXPECT_GT(std::ranges::count(pack.clips, task, &Clip::task), 0);
  }
}

TEST(Packs, AreClosedOnceTheyHaveEnough) {
  for (const MicroBatch& pack : Packs({"unified.packing.enough_tokens=2000"}).Of(0, 10)) {
    EXPECT_GE(pack.tokens, 2000);
    EXPECT_LT(pack.tokens, 6000);
  }
}

TEST(Packs, OfAStepCostMoreAlikeThanAnyTwo) {
  const Packs packs;
  std::vector<double> costs;
  for (const MicroBatch& pack : packs.Of(0, 40)) {
    double& cost = costs.emplace_back();
    for (const Clip& clip : pack.clips) cost += CostOfSample(packs.TokensOf(clip));
  }
  double within = 0, between = 0;
  for (size_t i = 0; i + kMicroBatches < costs.size(); i += kMicroBatches) {
    within += std::abs(costs[i] - costs[i + kMicroBatches - 1]);
    between += std::abs(costs[i] - costs[i + kMicroBatches]);
  }
  EXPECT_LT(within, between / 2);
}

TEST(Packs, GoOnFromTheirStateAtAnyStep) {
  const Packs unbroken;
  for (const int64_t position : {3, 8, 21}) {
    const Packs resumed;
    const std::string state = unbroken->StateAt(position);
    ASSERT_OK((*resumed.planner)->Resume(position, state));
    EXPECT_EQ(Keys(resumed.Of(position, 12)), Keys(unbroken.Of(position, 12)));
    EXPECT_EQ(state.find(R"("buffer":[])") == std::string::npos, position >= 8);
  }
  EXPECT_TRUE(FailsWith((*Packs().planner)->Resume(9, "{}"), "cursor.packing"));
}

TEST(Packs, CountWhatIsTooLongAndRefuseATaskThatNeverFits) {
  const Packs packs({"unified.packing.max_sample_tokens=1000"});
  for (const MicroBatch& pack : packs.Of(0, 8)) {
    for (const Clip& clip : pack.clips) EXPECT_LE(packs.TokensOf(clip), 1000);
  }
  EXPECT_GT(packs->Oversize(7).files, 0);
  EXPECT_EQ(packs->Oversize(7).examples.size(), 3);
  EXPECT_EQ(Packs()->Oversize(7).files, 0);
  EXPECT_TRUE(FailsWith(Packs({"unified.packing.max_sample_tokens=300"}).planner,
                        "no sample of unified.tasks[1] (text_to_video) fits in 300 tokens"));
  EXPECT_TRUE(FailsWith(Packs({"data.train=[{path: /a, groups: [edits]}]"}).planner,
                        "no sample suits unified.tasks[0]"));
}

TEST(Packs, ASubstituteHasTheSameTaskAndNoMoreTokens) {
  const Packs packs;
  const MicroBatch pack = packs->At(5, 1);
  for (int place = 0; const Clip& planned : pack.clips) {
    const Clip other = packs->Substitute(5, 1, place++, 1);
    EXPECT_EQ(other.task, planned.task);
    EXPECT_LE(packs.TokensOf(other), packs.TokensOf(planned));
  }
}

TEST(TaskGeometry, HasLancesSizesAndLengths) {
  const auto size = [](media::FrameSize shown, int32_t side) {
    const media::FrameSize chosen = NearestSize(shown, side, 16);
    return std::pair(chosen.height, chosen.width);
  };
  EXPECT_EQ(size({1080, 1920}, 640), std::pair(480, 848));
  EXPECT_EQ(size({1000, 1000}, 768), std::pair(768, 768));
  EXPECT_EQ(TaskFrames(6, {12, 1}), 69);
  EXPECT_EQ(TaskFrames(2.1, {12, 1}), 25);
}

}  // namespace
}  // namespace vtrain::dataset
