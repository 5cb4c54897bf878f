#include <algorithm>

#include "common/progress.h"
#include "common/spec_eval.h"
#include "worker/dataset/plan/draws.h"
#include "worker/dataset/plan/frame_sampler.h"
#include "worker/dataset/plan/pack_rules.h"
#include "worker/dataset/plan/planner.h"
#include "worker/dataset/plan/sifter.h"

namespace vtrain::dataset {

std::vector<Clip> PlanEvaluation(const v1::JobSpec& spec, std::span<const Item> items) {
  const v1::Data data = spec::HeldOutData(spec);
  const v1::Clip& shape = data.clip();
  if (!shape.has_frames()) return {};
  const FrameSampler sampler(spec.data());
  const std::vector<int32_t> usable = Sifter(data, /*validation=*/true).Sift(items).usable;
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

std::vector<Clip> PlanEvaluation(const v1::JobSpec& spec, const Catalog& catalog,
                                 const CountTokens& count_tokens) {
  if (!spec.has_unified()) return PlanEvaluation(spec, catalog.items());
  const TaskSet tasks(spec, /*validation=*/true);
  std::vector<std::vector<int32_t>> left = tasks.Members(catalog);
  // Not by the seed, so that runs are scored on the same clips.
  for (std::vector<int32_t>& members : left) Shuffle(members, RandomKey(0));
  std::vector<Clip> clips;
  const auto take_one = [&](int32_t task) {
    while (!left[task].empty() && std::ssize(clips) < spec.eval().max_clips()) {
      const int32_t item = left[task].back();
      left[task].pop_back();
      progress::Tick();
      const Sample sample = catalog.sample(item);
      const Item& info = catalog.items()[item];
      const Clip clip{item, tasks.Cut(task, sample, info, std::nullopt), task};
      if (count_tokens(sample, info, clip) <= MaxSampleTokens(spec.unified().packing())) {
        return clips.push_back(clip);
      }
    }
  };
  for (int64_t before = -1; before < std::ssize(clips);) {
    before = std::ssize(clips);
    for (int32_t task = 0; task < tasks.size(); ++task) take_one(task);
  }
  std::ranges::stable_sort(clips, {}, &Clip::item);
  return clips;
}

}  // namespace vtrain::dataset
