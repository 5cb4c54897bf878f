#include "worker/data/planner.h"

#include <algorithm>
#include <numeric>

namespace vtrain::data {

Planner::Planner(const Catalog& catalog, int64_t clip_frames, RandomKey key)
    : catalog_(catalog), clip_frames_(clip_frames), key_(key) {}

Clip Planner::At(int64_t position, int choice) const {
  const RandomKey key = key_.With(position).With(choice);
  const int64_t video =
      choice == 0 ? VideoAt(position) : key.With("video").Below(std::ssize(catalog_.videos));
  return {video, key.With("start").Below(catalog_.videos[video].frames - clip_frames_ + 1)};
}

int64_t Planner::VideoAt(int64_t position) const {
  const int64_t videos = std::ssize(catalog_.videos);
  const int64_t epoch = position / videos;
  const std::scoped_lock lock(mutex_);
  std::erase_if(recent_epochs_, [&](const auto& entry) { return entry.first < epoch - 1; });
  std::vector<int64_t>& order = recent_epochs_[epoch];
  if (order.empty()) {
    // Not std::shuffle, whose results differ between standard libraries.
    const RandomKey key = key_.With("order").With(epoch);
    order.resize(videos);
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = videos - 1; i > 0; --i) std::swap(order[i], order[key.With(i).Below(i + 1)]);
  }
  return order[position % videos];
}

std::vector<Clip> PlanEvaluation(const Catalog& catalog, int64_t clip_frames, int64_t limit) {
  const auto windows = [&](int64_t video) { return catalog.videos[video].frames / clip_frames; };
  const int64_t videos = std::ssize(catalog.videos);
  const int64_t used = std::min(videos, limit);
  std::vector<int64_t> chosen(used);
  for (int64_t i = 0; i < used; ++i) chosen[i] = i * videos / used;
  // Short videos go first, so that what they cannot fill passes to the longer ones.
  std::ranges::stable_sort(chosen, {}, windows);
  std::vector<Clip> clips;
  for (int64_t i = 0; i < used; ++i) {
    const int64_t available = windows(chosen[i]);
    const int64_t share = std::min(available, (limit - std::ssize(clips)) / (used - i));
    for (int64_t k = 0; k < share; ++k) {
      clips.push_back({chosen[i], (2 * k + 1) * available / (2 * share) * clip_frames});
    }
  }
  std::ranges::sort(clips, std::less<>());
  return clips;
}

}  // namespace vtrain::data
