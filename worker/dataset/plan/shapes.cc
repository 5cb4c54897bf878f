#include "worker/dataset/plan/shapes.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/status.h"
#include "worker/dataset/plan/bucket_table.h"
#include "worker/dataset/plan/task_set.h"

namespace vtrain::dataset {

std::vector<BatchShape> ClipShapes(const v1::Data& data) {
  const v1::Clip& clip = data.clip();
  const int32_t step = data.length_step();
  const int32_t shorter = data.has_min_frames() ? (clip.frames() - data.min_frames()) / step : 0;
  std::vector<BatchShape> shapes;
  for (int32_t frames = clip.frames() - shorter * step; frames <= clip.frames(); frames += step) {
    shapes.push_back({.name = absl::StrCat(clip.width(), "x", clip.height(), " x ", frames),
                      .clips = data.batch_size(),
                      .frames = frames,
                      .size = {clip.height(), clip.width()}});
  }
  return shapes;
}

BatchShape ImageShape(const v1::Data& data) {
  const v1::Clip& clip = data.clip();
  const auto same_pixels =
      static_cast<int32_t>(std::min<int64_t>(int64_t{data.batch_size()} * clip.frames(), 65536));
  return {.name = absl::StrCat(clip.width(), "x", clip.height(), " images"),
          .clips = data.has_image_batch_size() ? data.image_batch_size() : same_pixels,
          .frames = 1,
          .size = {clip.height(), clip.width()}};
}

absl::StatusOr<std::vector<BatchShape>> BatchShapes(const v1::JobSpec& spec) {
  const v1::Data& data = spec.data();
  std::vector<BatchShape> shapes;
  if (spec.has_unified()) {
    const TaskSet tasks(spec, /*validation=*/false);
    for (int32_t task = 0; task < tasks.size(); ++task) {
      std::ranges::move(tasks.Shapes(task), std::back_inserter(shapes));
    }
  } else if (spec::HasBuckets(data)) {
    VT_ASSIGN_OR_RETURN(auto resolutions, spec::ParseBucketConfig(data));
    const BucketTable table(std::move(resolutions));
    for (const BucketTable::Bucket& bucket : table.buckets()) shapes.push_back(bucket.shape);
  } else {
    shapes = ClipShapes(data);
    if (data.image_ratio() > 0) shapes.push_back(ImageShape(data));
  }
  return shapes;
}

}  // namespace vtrain::dataset
