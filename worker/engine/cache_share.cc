#include "worker/engine/cache_share.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "common/progress.h"
#include "common/status.h"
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

template <typename Visit>
absl::Status Walk(const v1::Train& train, const Remainder& remainder, const Cancelled& cancelled,
                  const Visit& visit) {
  constexpr int64_t kStepsBetweenChecks = 1024;
  int64_t position = remainder.position;
  for (int64_t step = 0; step < remainder.steps; ++step, progress::Tick()) {
    if (step % kStepsBetweenChecks == 0 && cancelled()) {
      return absl::CancelledError("stopped before training");
    }
    for (int batch = 0; batch < train.micro_batches(); ++batch) {
      for (int number = 0;
           const dataset::Clip& clip : remainder.planner.At(position, batch).clips) {
        visit(clip, Place{position, batch, number++, HashOf(clip, /*held_out=*/false)});
      }
    }
    position = remainder.planner.After(position);
  }
  return absl::OkStatus();
}

RandomKey KeyOfCaptionAt(const v1::Train& train, const Place& place) {
  return KeyOfCaption(train, data::KeyOfPlace(place.position, place.micro_batch, place.number));
}

class Collector {
 public:
  Collector(const Inputs& inputs, const Catalogs& catalogs, int rank, int ranks)
      : inputs_(inputs),
        catalogs_(catalogs),
        rank_(rank),
        ranks_(ranks),
        reads_pixels_(std::ranges::any_of(
            inputs.encoders,
            [](const Encoder& encoder) { return encoder.reads != Encoder::Reads::kCaption; })),
        has_no_other_caption_(catalogs.train.items().size(), !ReadsCaptions(inputs)),
        seen_(catalogs.train.items().size()) {}

  void AddTraining(const dataset::Clip& clip, RandomKey caption_key) {
    if (!has_no_other_caption_[clip.item]) {
      const dataset::Sample sample = catalogs_.train.sample(clip.item);
      has_no_other_caption_[clip.item] = sample.captions.size() <= 1;
      AddCaption(RowOf(sample, clip.window, inputs_, caption_key));
    }
    if (!reads_pixels_) return;
    if (!seen_[clip.item]) AddTable(catalogs_.train.sample(clip.item).media);
    seen_[clip.item] = true;
    if (!Owns(clip.item)) return;
    ++share_.taken;
    if (AddClip(catalogs_.train, clip)) ++share_.distinct;
  }

  void AddHeldOut(const dataset::Clip& clip) {
    const dataset::Sample sample = catalogs_.validation.sample(clip.item);
    AddCaption(RowOf(sample, clip.window, inputs_, std::nullopt));
    if (!reads_pixels_) return;
    AddTable(sample.media);
    if (Owns(clip.item)) AddClip(catalogs_.validation, clip);
  }

  void AddPrompt(const Prompt& prompt) {
    AddCaption(RowOf(prompt));
    if (!prompt.image.empty() && Owns(RandomKey(0).With(prompt.image).value())) {
      share_.clips.push_back({RowOf(prompt)});
    }
  }

  CacheShare Take() {
    std::ranges::stable_sort(share_.clips, {}, [](const data::Row& row) {
      return std::tie(row.media.path, row.media.offset, row.window.first_frame);
    });
    return std::move(share_);
  }

 private:
  bool Owns(uint64_t number) const { return std::cmp_equal(number % ranks_, rank_); }

  void AddTable(const media::Location& media) {
    if (media.kind != media::Location::Kind::kTableCell) return;
    // Every rank meets the tables in the same order.
    if (!tables_.insert(media.path).second || !Owns(tables_.size())) return;
    share_.tables.emplace_back().media.path = media.path;
  }

  bool AddClip(const dataset::Catalog& catalog, const dataset::Clip& clip) {
    const uint64_t hash = HashOf(clip, &catalog == &catalogs_.validation);
    if (!clips_.insert(hash).second) return false;
    share_.clips.push_back(
        {RowOf(catalog.sample(clip.item), clip.window, inputs_, std::nullopt), hash});
    share_.clips.back().caption = std::string();
    return true;
  }

  void AddCaption(data::Row row) {
    const uint64_t hash = RandomKey(0).With(row.caption).value();
    if (!Owns(hash) || !captions_.insert(hash).second) return;
    row.media = {};
    share_.captions.push_back({std::move(row)});
  }

  const Inputs& inputs_;
  const Catalogs& catalogs_;
  int rank_;
  int ranks_;
  bool reads_pixels_;
  std::vector<bool> has_no_other_caption_;  // By item; than those that were added.
  std::vector<bool> seen_;                  // By item.
  std::set<std::string> tables_;
  std::unordered_set<uint64_t> clips_;
  std::unordered_set<uint64_t> captions_;
  CacheShare share_;
};

}  // namespace

absl::StatusOr<CacheShare> ShareOfCache(const TrainingContext& context, const Inputs& inputs,
                                        const Remainder& remainder, const Cancelled& cancelled) {
  const v1::Train& train = context.spec.train();
  Collector collector(inputs, remainder.catalogs, context.group.rank(), context.group.size());
  VT_RETURN_IF_ERROR(
      Walk(train, remainder, cancelled, [&](const dataset::Clip& clip, const Place& place) {
        collector.AddTraining(clip, KeyOfCaptionAt(train, place));
      }));
  for (const dataset::Clip& clip :
       dataset::PlanEvaluation(context.spec, remainder.catalogs.validation.items())) {
    collector.AddHeldOut(clip);
  }
  for (const Prompt& prompt : inputs.prompts) collector.AddPrompt(prompt);
  return collector.Take();
}

absl::StatusOr<std::vector<Place>> PlacesOf(const std::unordered_set<uint64_t>& clips,
                                            const v1::Train& train, const Remainder& remainder,
                                            const Cancelled& cancelled) {
  std::vector<Place> places;
  VT_RETURN_IF_ERROR(
      Walk(train, remainder, cancelled, [&](const dataset::Clip&, const Place& place) {
        if (clips.contains(place.clip)) places.push_back(place);
      }));
  return places;
}

CacheShare Substitute(std::vector<Place>& places, int choice, const v1::Train& train,
                      const Inputs& inputs, const Remainder& remainder) {
  Collector collector(inputs, remainder.catalogs, /*rank=*/0, /*ranks=*/1);
  for (Place& place : places) {
    const dataset::Clip clip =
        remainder.planner.Substitute(place.position, place.micro_batch, place.number, choice);
    place.clip = HashOf(clip, /*held_out=*/false);
    collector.AddTraining(clip, KeyOfCaptionAt(train, place));
    progress::Tick();
  }
  return collector.Take();
}

}  // namespace vtrain::engine
