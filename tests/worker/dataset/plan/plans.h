// Made-up items, and ways to look at their plans.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/data_spec.h"
#include "tests/support/must.h"
#include "worker/dataset/plan/planner.h"

namespace vtrain::dataset {

inline constexpr const char* kClip = "clip: {frames: 9, height: 32, width: 48}, ";

inline Item Video(int32_t frames, int32_t width = 640, int32_t height = 360, int32_t fps = 24) {
  return {{.frames = frames,
           .width = width,
           .height = height,
           .fps = static_cast<double>(fps),
           .duration = {frames, fps}}};
}

inline Item Image(int32_t width = 640, int32_t height = 360) {
  return {{.frames = 1, .width = width, .height = height, .image = true}};
}

// A planner with all that it was made from.
struct Plan {
  Plan(const std::string& keys, std::vector<Item> catalog,
       const std::vector<std::string>& overrides = {})
      : spec(test::Must(test::DataSpec(keys, overrides))),
        items(std::move(catalog)),
        planner(test::Must(Planner::Create(spec, items))) {}

  std::vector<int64_t> Positions(int64_t steps) const {
    std::vector<int64_t> positions{0};
    while (std::ssize(positions) < steps) positions.push_back(planner->After(positions.back()));
    return positions;
  }

  // All the clips of the first steps.
  std::vector<Clip> Clips(int64_t steps) const {
    std::vector<Clip> clips;
    for (const int64_t position : Positions(steps)) {
      for (int number = 0; number < spec.train().micro_batches(); ++number) {
        for (const Clip& clip : planner->At(position, number).clips) clips.push_back(clip);
      }
    }
    return clips;
  }

  // How many of those clips have each value of `property`.
  template <typename Property>
  auto Tally(int64_t steps, Property property) const {
    std::map<decltype(property(Clip{})), int64_t> counts;
    for (const Clip& clip : Clips(steps)) ++counts[property(clip)];
    return counts;
  }

  v1::JobSpec spec;
  std::vector<Item> items;
  std::unique_ptr<Planner> planner;
};

inline int64_t ItemOf(const Clip& clip) { return clip.item; }
inline int32_t FramesOf(const Clip& clip) { return clip.window.frames; }

inline auto Near(int64_t expected, int64_t margin) {
  return testing::AllOf(testing::Ge(expected - margin), testing::Le(expected + margin));
}

}  // namespace vtrain::dataset
