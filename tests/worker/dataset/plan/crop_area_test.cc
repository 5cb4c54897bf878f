#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "tests/worker/dataset/plan/plans.h"

namespace vtrain::dataset {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pair;

// A square, of videos that are twice as wide as they are high.
Plan Zoomed(const std::string& keys) {
  return {"clip: {frames: 1, height: 32, width: 32}, min_crop_area: 0.5" + keys,
          {Video(9, 200, 100)}};
}

// The leftmost and rightmost pixel of the 200 that any clip shows.
std::pair<double, double> Reach(const Plan& plan) {
  double left = 200, right = 0;
  for (const Clip& clip : plan.Clips(2000)) {
    const double side = 100 * clip.window.zoom, start = (200 - side) * clip.window.crop_x;
    left = std::min(left, start);
    right = std::max(right, start + side);
  }
  return {left, right};
}

TEST(CropArea, IsUniformDownToTheLeast) {
  const auto eighth = [](const Clip& clip) {
    return static_cast<int>(8 * clip.window.zoom * clip.window.zoom);
  };
  const auto quarter = Near(500, 70);
  EXPECT_THAT(Zoomed("").Tally(2000, eighth),
              ElementsAre(Pair(4, quarter), Pair(5, quarter), Pair(6, quarter), Pair(7, quarter)));
}

TEST(CropArea, LiesAnywhereInTheCropThatItIsAPartOf) {
  const auto [left, right] = Reach(Zoomed(""));
  EXPECT_THAT(left, DoubleNear(50.1, 0.101));
  EXPECT_THAT(right, DoubleNear(149.9, 0.101));
  EXPECT_THAT(Reach(Zoomed(", crop: random")), Pair(DoubleNear(0, 1), DoubleNear(200, 1)));
}

TEST(CropArea, LeavesHeldOutClipsWhole) {
  const Plan plan = Zoomed("");
  const media::Window window = PlanEvaluation(plan.spec, plan.items).at(0).window;
  EXPECT_THAT((std::vector{window.zoom, window.crop_x, window.crop_y}), ElementsAre(1, 0.5, 0.5));
}

}  // namespace
}  // namespace vtrain::dataset
