// These values were recorded from the planner that wrote released checkpoints. Never change them.
#include <gtest/gtest.h>

#include "tests/worker/dataset/plan/plans.h"

namespace vtrain::dataset {
namespace {

using Starts = std::vector<std::pair<int64_t, int64_t>>;

// The parameter puts an unusable item before each usable one.
class Released : public testing::TestWithParam<bool> {
 protected:
  static std::vector<Item> Items() {
    std::vector<Item> items;
    for (const int32_t frames : {30, 9, 41, 17, 100}) {
      if (GetParam()) items.push_back(frames % 2 == 0 ? Image() : Video(8));
      // Such an index has no sizes or durations.
      items.push_back({{.frames = frames, .fps = 24}, frames == 100 ? 1 : 0});
    }
    return items;
  }

  static Starts StartsOf(const std::vector<Clip>& clips) {
    Starts starts;
    for (const Clip& clip : clips) {
      starts.emplace_back(GetParam() ? clip.item / 2 : clip.item, clip.window.first_frame);
    }
    return starts;
  }

  Plan plan_{absl::StrCat(kClip, "batch_size: 2"),
             Items(),
             {"train.seed=7", "train.micro_batches=3", "data.train[1].path=/b"}};
};

TEST_P(Released, ClipsAreTheSame) {
  EXPECT_THAT(plan_.Positions(3), testing::ElementsAre(0, 6, 12));
  const Starts recorded{{1, 0},  {2, 22}, {0, 15}, {3, 5},  {4, 89}, {3, 0},
                        {0, 15}, {1, 0},  {4, 28}, {2, 20}, {0, 14}, {4, 27},
                        {2, 28}, {1, 0},  {3, 4},  {0, 0},  {3, 5},  {1, 0}};
  EXPECT_EQ(StartsOf(plan_.Clips(3)), recorded);
  EXPECT_EQ(StartsOf(plan_.planner->At(6'000'000'000, 0).clips), (Starts{{2, 19}, {1, 0}}));
  EXPECT_DOUBLE_EQ(plan_.planner->Summary().steps, 5.0 / 6);
}

TEST_P(Released, SubstitutesAreTheSame) {
  std::vector<Clip> clips;
  for (const int choice : {1, 2, 3, 4}) clips.push_back(plan_.planner->Substitute(6, 2, 1, choice));
  EXPECT_EQ(StartsOf(clips), (Starts{{0, 9}, {3, 0}, {1, 0}, {1, 0}}));
}

TEST_P(Released, EvaluationIsTheSame) {
  plan_.spec.mutable_eval()->set_max_clips(8);
  EXPECT_EQ(StartsOf(PlanEvaluation(plan_.spec, plan_.items)),
            (Starts{{0, 0}, {0, 18}, {1, 0}, {2, 9}, {2, 27}, {3, 0}, {4, 18}, {4, 72}}));
  plan_.spec.mutable_eval()->set_max_clips(3);
  EXPECT_EQ(StartsOf(PlanEvaluation(plan_.spec, plan_.items)), (Starts{{0, 9}, {1, 0}, {3, 0}}));
}

INSTANTIATE_TEST_SUITE_P(Plan, Released, testing::Bool());

}  // namespace
}  // namespace vtrain::dataset
