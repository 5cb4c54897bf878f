#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "tests/worker/dataset/plan/plans.h"

namespace vtrain::dataset {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

constexpr const char* kRounds =
    "clip: {frames: 5, height: 32, width: 48}, min_frames: 2, length_step: 1, "
    "length_order: rounds";

std::vector<int32_t> Lengths(const Plan& plan, int64_t steps) {
  std::vector<int32_t> lengths;
  for (const Clip& clip : plan.Clips(steps)) lengths.push_back(FramesOf(clip));
  return lengths;
}

TEST(Rounds, BeginWithTheLongestAndGoOnFromTheShortest) {
  const Plan plan(kRounds, {Video(2), Video(3), Video(4), Video(5), Video(6)});
  EXPECT_THAT(Lengths(plan, 9), ElementsAre(5, 2, 3, 4, 5, 2, 3, 4, 5));
  EXPECT_EQ(plan.planner->Summary().steps, 8);
  EXPECT_THAT(plan.planner->Summary().notes, testing::IsEmpty());
  for (int64_t position = 0; position < 40; ++position) {
    const Clip substitute = plan.planner->Substitute(position, 0, 0, 1);
    EXPECT_EQ(FramesOf(substitute), FramesOf(plan.planner->At(position, 0).clips[0]));
    EXPECT_LE(substitute.window.first_frame + FramesOf(substitute),
              plan.items[substitute.item].frames);
  }
}

TEST(Rounds, ALengthDrawsEvenlyFromAllTheVideosThatFillIt) {
  const Plan plan(kRounds, {Video(2), Video(2), Video(4), Video(50)});
  const auto of_length = [&](int32_t frames) {
    auto counts = plan.Tally(
        4800, [&](const Clip& clip) { return FramesOf(clip) == frames ? clip.item : -1; });
    counts.erase(-1);
    return counts;
  };
  const auto quarter = Near(300, 50), half = Near(600, 60);
  EXPECT_THAT(of_length(2),
              ElementsAre(Pair(0, quarter), Pair(1, quarter), Pair(2, quarter), Pair(3, quarter)));
  EXPECT_THAT(of_length(3), ElementsAre(Pair(2, half), Pair(3, half)));
  EXPECT_THAT(of_length(5), ElementsAre(Pair(3, 1200)));
}

TEST(Rounds, ALengthThatNoVideoFillsIsLeftOutAndNamed) {
  const Plan plan(kRounds, {Video(2), Video(3)});
  EXPECT_THAT(Lengths(plan, 4), ElementsAre(3, 2, 3, 2));
  EXPECT_THAT(plan.planner->Summary().notes,
              ElementsAre(HasSubstr("no video fills 4 frames, so a round has 2 steps and not 4")));
}

}  // namespace
}  // namespace vtrain::dataset
