#include "worker/engine/feed.h"

#include <algorithm>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/str_join.h>

#include "common/status.h"

namespace vtrain::engine {
namespace {

int64_t CacheBytes(const v1::JobSpec& spec) { return int64_t{spec.data().cache_megabytes()} << 20; }

}  // namespace

data::ClipShape ShapeOf(const v1::Clip& clip) {
  return {clip.frames(), {clip.height(), clip.width()}};
}

Feed::Feed(const TrainingContext& context, const data::Catalog& catalog)
    : context_(context),
      planner_(catalog, context.spec.data().clip().frames(),
               RandomKey(context.spec.train().seed()).With("data")),
      reader_(catalog, ShapeOf(context.spec.data().clip()), CacheBytes(context.spec)) {}

int64_t Feed::clips_per_step() const {
  return int64_t{context_.spec.data().batch_size()} * context_.spec.train().micro_batches();
}

int64_t Feed::spare_cache_bytes() const {
  return CacheBytes(context_.spec) - reader_.reserved_bytes();
}

void Feed::Seek(int64_t position, int64_t steps_to_come) {
  const parallel::Group& group = context_.group;
  position_ = position;
  loader_.emplace(planner_, reader_,
                  data::LoaderOptions{
                      .position = position,
                      .steps = steps_to_come,
                      .batch_size = context_.spec.data().batch_size(),
                      .micro_batches = context_.spec.train().micro_batches(),
                      .rank = group.rank(),
                      .ranks = group.size(),
                      // On a GPU the worker's cores have little else to do.
                      .threads = group.device().is_cpu() ? 1 : std::min(at::get_num_threads(), 16),
                      .pinned = group.device().is_cuda()});
}

absl::StatusOr<std::vector<data::Batch>> Feed::Next() {
  constexpr int64_t kAnnounced = 5;
  VT_ASSIGN_OR_RETURN(data::Loader::Step step, loader_->Next());
  position_ += clips_per_step();
  for (const std::string& problem : step.replaced) {
    const std::string text = "another clip replaced " + problem;
    if (++replaced_clips_ > kAnnounced) {
      LOG(WARNING) << Printable(text);
    } else {
      context_.events.Notice(text + (replaced_clips_ == kAnnounced ? "; see logs/ for more" : ""));
    }
  }
  return std::move(step.batches);
}

std::string Feed::Describe(const std::vector<int64_t>& micro_batches) const {
  constexpr size_t kNamed = 8;
  const int64_t size = context_.spec.data().batch_size();
  std::vector<std::string> clips;
  for (const int64_t number : micro_batches) {
    const int64_t first = position_ - clips_per_step() + number * size;
    for (int64_t i = 0; i < size && clips.size() <= kNamed; ++i) {
      clips.push_back(clips.size() < kNamed ? reader_.Describe(planner_.At(first + i)) : "...");
    }
  }
  return absl::StrJoin(clips, ", ");
}

}  // namespace vtrain::engine
