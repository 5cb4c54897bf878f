#include "worker/dataset/plan/sifter.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include <absl/strings/str_cat.h>

#include "common/spec_eval.h"
#include "common/text.h"
#include "worker/dataset/plan/shapes.h"

namespace vtrain::dataset {

Sifter::Sifter(const v1::Data& data, bool validation)
    : sampler_(data), mixes_images_(!validation && data.image_ratio() > 0) {
  if (validation) {
    shortest_clip_ = data.clip().frames();
  } else if (spec::HasBuckets(data)) {
    buckets_.emplace(spec::ParseBucketConfig(data).value());
  } else {
    shortest_clip_ = ClipShapes(data).front().frames;
  }
}

std::string Sifter::WhyUnusable(const Item& item) const {
  const std::optional<Obstacle> obstacle = Examine(item);
  return obstacle ? Describe(*obstacle, obstacle->has) : "";
}

Sifter::Result Sifter::Sift(std::span<const Item> items) const {
  struct Group {
    Obstacle least;
    int64_t has_at_most = 0;
    EpochSummary::Dropped dropped;
  };
  std::map<std::tuple<Cause, int64_t, int32_t>, Group> groups;
  Result result;
  result.usable.reserve(items.size());
  for (int32_t i = 0; i < std::ssize(items); ++i) {
    const std::optional<Obstacle> obstacle = Examine(items[i]);
    if (!obstacle) {
      result.usable.push_back(i);
      continue;
    }
    Group& group = groups[{obstacle->cause, obstacle->needs, obstacle->stride}];
    if (group.dropped.files == 0 || obstacle->has < group.least.has) group.least = *obstacle;
    group.has_at_most = std::max(group.has_at_most, obstacle->has);
    AddFile(group.dropped, i);
  }
  for (auto& [key, group] : groups) {
    group.dropped.reason = Describe(group.least, group.has_at_most);
    result.dropped.push_back(std::move(group.dropped));
  }
  std::ranges::stable_sort(result.dropped, std::greater(), &EpochSummary::Dropped::files);
  return result;
}

std::optional<Sifter::Obstacle> Sifter::Examine(const Item& item) const {
  const int64_t frames = sampler_.LongestClip(item);
  if (buckets_) {
    if (buckets_->Choose(item, frames, std::nullopt)) return std::nullopt;
    return WhyInNoBucket(item);
  }
  if (frames >= shortest_clip_ || (item.image && mixes_images_)) return std::nullopt;
  return item.image ? Obstacle{.cause = Cause::kImage, .needs = shortest_clip_}
                    : TooShort(item, shortest_clip_);
}

Sifter::Obstacle Sifter::WhyInNoBucket(const Item& item) const {
  constexpr int64_t kNone = std::numeric_limits<int64_t>::max();
  const int64_t pixels = int64_t{item.height} * item.width;
  int64_t fewest_pixels = kNone;
  int64_t fewest_frames = kNone;
  for (const spec::BucketResolution& resolution : buckets_->resolutions()) {
    for (const spec::BucketLength& length : resolution.lengths) {
      if (!length.takes_files() || (length.frames == 1) != IsStill(item)) continue;
      fewest_pixels = FewestPixels(resolution);
      if (pixels >= fewest_pixels) fewest_frames = std::min<int64_t>(fewest_frames, length.frames);
    }
  }
  if (fewest_pixels == kNone) return {IsStill(item) ? Cause::kImage : Cause::kVideo};
  if (fewest_frames == kNone) return {Cause::kTooSmall, pixels, fewest_pixels};
  if (sampler_.LongestClip(item) < fewest_frames) return TooShort(item, fewest_frames);
  return {Cause::kNeverKept};
}

Sifter::Obstacle Sifter::TooShort(const Item& item, int64_t clip_frames) const {
  const int32_t stride = sampler_.SmallestStride(item);
  return {Cause::kTooShort, sampler_.Frames(item), (clip_frames - 1) * stride + 1, stride};
}

std::string Sifter::Describe(const Obstacle& obstacle, int64_t has_at_most) const {
  const std::string it_has =
      absl::StrCat("it has ", obstacle.has < has_at_most ? absl::StrCat(obstacle.has, " to ") : "");
  const double fps = sampler_.fps().value();
  switch (obstacle.cause) {
    case Cause::kTooShort:
      return absl::StrCat(
          it_has, Counted(has_at_most, "frame"), fps > 0 ? absl::StrCat(" at ", fps, " fps") : "",
          ", and a clip needs ", obstacle.needs,
          obstacle.stride > 1 ? absl::StrCat(" at a stride of ", obstacle.stride) : "");
    case Cause::kTooSmall:
      return absl::StrCat(it_has, Counted(has_at_most, "pixel"),
                          " a frame, and the smallest bucket needs ", obstacle.needs);
    case Cause::kImage:
      return buckets_
                 ? "it is an image, and no bucket has 1 frame"
                 : absl::StrCat("it is an image, and a clip needs ", obstacle.needs, " frames");
    case Cause::kVideo:
      return "it is a video, and every bucket is for images";
    case Cause::kNeverKept:
      break;
  }
  return "every bucket that it reaches has a keep probability of 0";
}

void AddFile(EpochSummary::Dropped& dropped, int64_t item) {
  constexpr int64_t kExamples = 5;
  if (++dropped.files <= kExamples) dropped.examples.push_back(item);
}

void AddUnlucky(EpochSummary& summary, std::string reason, std::span<const int32_t> offered,
                std::span<const int32_t> taken) {
  std::vector<bool> unlucky(std::ranges::max(offered) + 1);
  for (const int32_t item : offered) unlucky[item] = true;
  for (const int32_t item : taken) unlucky[item] = false;
  EpochSummary::Dropped dropped{.reason = std::move(reason), .every_epoch = false};
  for (int64_t item = 0; item < std::ssize(unlucky); ++item) {
    if (unlucky[item]) AddFile(dropped, item);
  }
  if (dropped.files > 0) summary.dropped.push_back(std::move(dropped));
}

std::string WhyUnusable(const v1::JobSpec& spec, const Item& item, bool validation) {
  return Sifter(validation ? spec::HeldOutData(spec) : spec.data(), validation).WhyUnusable(item);
}

}  // namespace vtrain::dataset
