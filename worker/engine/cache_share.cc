#include "worker/engine/cache_share.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "common/progress.h"
#include "worker/data/loader.h"
#include "worker/engine/batcher.h"
#include "worker/engine/prompts.h"
#include "worker/engine/sample_fields.h"

namespace vtrain::engine {
namespace {

// Should two clips collide, one is only encoded later.
uint64_t HashOf(const dataset::Clip& clip, bool held_out) {
  const media::Window& window = clip.window;
  return RandomKey(clip.item)
      .With(held_out ? 1 : 0)
      .With(window.first_frame)
      .With(window.frames)
      .With(window.stride)
      .With(window.size.height)
      .With(window.size.width)
      .With(std::bit_cast<uint32_t>(window.crop_x))
      .With(std::bit_cast<uint32_t>(window.crop_y))
      .value();
}

class Collector {
 public:
  Collector(const Inputs& inputs, const parallel::Group& group, const Catalogs& catalogs)
      : inputs_(inputs),
        group_(group),
        catalogs_(catalogs),
        reads_pixels_(std::ranges::any_of(
            inputs.encoders,
            [](const Encoder& encoder) { return encoder.reads != Encoder::Reads::kCaption; })),
        has_no_other_caption_(catalogs.train.items().size(), !ReadsCaptions(inputs)) {}

  void AddTraining(const dataset::Clip& clip, RandomKey caption_key) {
    if (!has_no_other_caption_[clip.item]) {
      const dataset::Sample sample = catalogs_.train.sample(clip.item);
      has_no_other_caption_[clip.item] = sample.captions.size() <= 1;
      AddCaption(RowOf(sample, clip.window, inputs_, caption_key));
    }
    if (!reads_pixels_ || !Owns(clip.item)) return;
    ++share_.taken;
    if (AddClip(catalogs_.train, clip)) ++share_.distinct;
  }

  void AddHeldOut(const dataset::Clip& clip) {
    AddCaption(RowOf(catalogs_.validation.sample(clip.item), clip.window, inputs_, std::nullopt));
    if (reads_pixels_ && Owns(clip.item)) AddClip(catalogs_.validation, clip);
  }

  void AddPrompt(const Prompt& prompt) {
    AddCaption(RowOf(prompt));
    if (!prompt.image.empty() && Owns(RandomKey(0).With(prompt.image).value())) {
      share_.clips.push_back(RowOf(prompt));
    }
  }

  CacheShare Take() {
    std::ranges::stable_sort(share_.clips, {}, [](const data::Row& row) {
      return std::tie(row.media.path, row.media.offset, row.window.first_frame);
    });
    return std::move(share_);
  }

 private:
  bool Owns(uint64_t number) const { return std::cmp_equal(number % group_.size(), group_.rank()); }

  bool AddClip(const dataset::Catalog& catalog, const dataset::Clip& clip) {
    if (!clips_.insert(HashOf(clip, &catalog == &catalogs_.validation)).second) return false;
    share_.clips.push_back(RowOf(catalog.sample(clip.item), clip.window, inputs_, std::nullopt));
    share_.clips.back().caption = std::string();
    return true;
  }

  void AddCaption(data::Row row) {
    const uint64_t hash = RandomKey(0).With(row.caption).value();
    if (!Owns(hash) || !captions_.insert(hash).second) return;
    row.media = {};
    share_.captions.push_back(std::move(row));
  }

  const Inputs& inputs_;
  const parallel::Group& group_;
  const Catalogs& catalogs_;
  bool reads_pixels_;
  std::vector<bool> has_no_other_caption_;  // By item; than those that were added.
  std::unordered_set<uint64_t> clips_;
  std::unordered_set<uint64_t> captions_;
  CacheShare share_;
};

}  // namespace

absl::StatusOr<CacheShare> ShareOfCache(const TrainingContext& context, const Inputs& inputs,
                                        const Remainder& remainder, const Cancelled& cancelled) {
  constexpr int64_t kStepsBetweenChecks = 1024;
  const v1::Train& train = context.spec.train();
  Collector collector(inputs, context.group, remainder.catalogs);
  int64_t position = remainder.position;
  for (int64_t step = 0; step < remainder.steps; ++step, progress::Tick()) {
    if (step % kStepsBetweenChecks == 0 && cancelled()) {
      return absl::CancelledError("stopped before training");
    }
    for (int number = 0; number < train.micro_batches(); ++number) {
      for (int place = 0;
           const dataset::Clip& clip : remainder.planner.At(position, number).clips) {
        collector.AddTraining(clip,
                              KeyOfCaption(train, data::KeyOfPlace(position, number, place++)));
      }
    }
    position = remainder.planner.After(position);
  }
  for (const dataset::Clip& clip :
       dataset::PlanEvaluation(context.spec, remainder.catalogs.validation.items())) {
    collector.AddHeldOut(clip);
  }
  for (const Prompt& prompt : inputs.prompts) collector.AddPrompt(prompt);
  return collector.Take();
}

}  // namespace vtrain::engine
