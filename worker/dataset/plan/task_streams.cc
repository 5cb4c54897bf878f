#include "worker/dataset/plan/task_streams.h"

#include <algorithm>
#include <utility>

#include "common/progress.h"
#include "common/spec_fields.h"
#include "common/status.h"
#include "common/tasks.h"
#include "worker/dataset/plan/draws.h"
#include "worker/dataset/plan/planners.h"

namespace vtrain::dataset {

TaskStreams::TaskStreams(const v1::JobSpec& spec, const Catalog& catalog)
    : catalog_(catalog),
      tasks_(spec, /*validation=*/false),
      key_(RandomKey(spec.train().seed()).With("data")) {}

absl::StatusOr<std::unique_ptr<TaskStreams>> TaskStreams::Create(const v1::JobSpec& spec,
                                                                 const Catalog& catalog) {
  auto streams = std::make_unique<TaskStreams>(spec, catalog);
  const std::vector<double> weights = WeightsOf(spec.data());
  std::vector<std::vector<int32_t>> members = streams->tasks_.Members(catalog);
  for (int32_t task = 0; task < streams->tasks_.size(); ++task) {
    if (members[task].empty()) {
      return Invalid("no sample suits ", streams->Name(task), "; ",
                     streams->tasks_.WhyEmpty(task, catalog));
    }
    VT_RETURN_IF_ERROR(CheckEpochSize(members[task], catalog.items(), weights));
    streams->pools_.emplace_back(std::move(members[task]), catalog.items(), weights);
    streams->orders_.emplace_back([owner = streams.get(), task](int64_t epoch) {
      std::vector<int32_t> order = owner->pools_[task].Take(epoch);
      Shuffle(order, owner->key_.With("order").With(task).With(epoch));
      return order;
    });
  }
  return streams;
}

std::string TaskStreams::Name(int32_t task) const {
  return absl::StrCat(spec::IndexKey("unified.tasks", task), " (",
                      spec::KindName(tasks_[task].kind()), ")");
}

Clip TaskStreams::Cut(int32_t task, int32_t item, RandomKey key, int32_t most_frames) const {
  return {
      .item = item,
      .window = tasks_.Cut(task, catalog_.sample(item), catalog_.items()[item], key, most_frames),
      .task = task,
      .key = key};
}

Clip TaskStreams::At(int32_t task, int64_t number) const {
  const int64_t clips = ClipsPerEpoch(task);
  const int32_t item = (*orders_[task].Get(number / clips))[number % clips];
  return Cut(task, item, key_.With("clip").With(task).With(number),
             std::numeric_limits<int32_t>::max());
}

Clip TaskStreams::Any(int32_t task, RandomKey key, int32_t most_frames) const {
  return Cut(task, pools_[task].Any(key.With("item")), key, most_frames);
}

EpochSummary TaskStreams::Summary() const {
  EpochSummary summary;
  for (int32_t task = 0; task < tasks_.size(); ++task) {
    std::vector<EpochSummary::Bucket> buckets;
    for (int64_t number = 0; number < ClipsPerEpoch(task); ++number, progress::Tick()) {
      const media::Window window = At(task, number).window;
      auto bucket = std::ranges::find_if(buckets, [&](const EpochSummary::Bucket& one) {
        return one.shape.size.height == window.size.height &&
               one.shape.size.width == window.size.width;
      });
      if (bucket == buckets.end()) {
        bucket = buckets.insert(
            bucket, {.shape = {spec::KindName(tasks_[task].kind()), 1, 0, window.size}});
      }
      bucket->shape.frames = std::max(bucket->shape.frames, window.frames);
      ++bucket->clips;
    }
    std::ranges::stable_sort(buckets, std::greater(), &EpochSummary::Bucket::clips);
    summary.buckets.insert(summary.buckets.end(), buckets.begin(), buckets.end());
  }
  return summary;
}

}  // namespace vtrain::dataset
