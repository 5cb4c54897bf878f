#include <algorithm>

#include "worker/dataset/plan/frame_sampler.h"
#include "worker/dataset/plan/planner.h"
#include "worker/dataset/plan/sifter.h"

namespace vtrain::dataset {

std::vector<Clip> PlanEvaluation(const v1::JobSpec& spec, std::span<const Item> items) {
  const v1::Clip& shape = spec.data().clip();
  if (!shape.has_frames()) return {};
  const FrameSampler sampler(spec.data());
  const std::vector<int32_t> usable = Sifter(spec.data(), /*validation=*/true).Sift(items).usable;
  const auto windows = [&](int32_t item) {
    return sampler.LongestClip(items[item]) / shape.frames();
  };
  const int64_t limit = spec.eval().max_clips();
  const int64_t used = std::min<int64_t>(std::ssize(usable), limit);
  std::vector<int32_t> chosen(used);
  for (int64_t i = 0; i < used; ++i) chosen[i] = usable[i * std::ssize(usable) / used];
  // Short videos go first, so that what they cannot fill passes to the longer ones.
  std::ranges::stable_sort(chosen, {}, windows);
  std::vector<Clip> clips;
  for (int64_t i = 0; i < used; ++i) {
    const int64_t available = windows(chosen[i]);
    const int64_t share = std::min(available, (limit - std::ssize(clips)) / (used - i));
    for (int64_t k = 0; k < share; ++k) {
      clips.push_back({chosen[i], sampler.Tile(items[chosen[i]], shape.frames(),
                                               {shape.height(), shape.width()},
                                               (2 * k + 1) * available / (2 * share))});
    }
  }
  std::ranges::stable_sort(clips, {}, &Clip::item);
  return clips;
}

}  // namespace vtrain::dataset
