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
#include "worker/engine/encoder_reads.h"
#include "worker/engine/prompts.h"
#include "worker/engine/sample_fields.h"

namespace vtrain::engine {
namespace {

RandomKey WithWindow(RandomKey key, const media::Window& window) {
  return key.With(window.first_frame)
      .With(window.frames)
      .With(window.stride)
      .With(window.size.height)
      .With(window.size.width)
      .With(std::bit_cast<uint32_t>(window.crop_x))
      .With(std::bit_cast<uint32_t>(window.crop_y))
      .With(std::bit_cast<uint32_t>(window.zoom));
}

// Should two clips collide, one is only encoded later.
uint64_t HashOf(const dataset::Clip& clip, bool held_out) {
  return WithWindow(RandomKey(clip.item).With(held_out ? 1 : 0).With(clip.task), clip.window)
      .value();
}

// The same clip may come with other views, such as another frame for its reference.
uint64_t WithViews(uint64_t clip, const data::Row& row) {
  RandomKey key(clip);
  for (const auto& [name, view] : row.views) {
    key = WithWindow(key.With(name).With(view.media.path), view.window);
  }
  return key.value();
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
        reads_pixels_(std::ranges::any_of(inputs.encoders, ReadsPixels)),
        has_no_other_caption_(catalogs.train.items().size(), !ReadsCaptions(inputs)),
        seen_(catalogs.train.items().size()) {}

  void AddTraining(const dataset::Clip& clip, RandomKey caption_key) {
    if (!has_no_other_caption_[clip.item]) {
      has_no_other_caption_[clip.item] = catalogs_.train.sample(clip.item).captions.size() <= 1;
      AddCaptions(RowOf(catalogs_.train, clip, inputs_, caption_key));
    }
    if (!reads_pixels_) return;
    if (!seen_[clip.item]) AddTable(catalogs_.train.sample(clip.item).media);
    seen_[clip.item] = true;
    if (!Owns(clip.item)) return;
    ++share_.taken;
    if (AddClip(catalogs_.train, clip, caption_key)) ++share_.distinct;
  }

  void AddHeldOut(const dataset::Clip& clip) {
    const data::Row row = RowOf(catalogs_.validation, clip, inputs_, std::nullopt);
    AddCaptions(row);
    if (!reads_pixels_) return;
    AddTable(row.media);
    if (Owns(clip.item)) AddClip(catalogs_.validation, clip, std::nullopt);
  }

  // Without its views, which are known only once its files have been probed.
  void AddPrompt(const Prompt& prompt) {
    AddCaptions(RowOf(prompt));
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
    share_.tables.push_back(media.path);
  }

  bool AddClip(const dataset::Catalog& catalog, const dataset::Clip& clip,
               std::optional<RandomKey> caption_key) {
    const uint64_t hash = HashOf(clip, &catalog == &catalogs_.validation);
    // Most clips are repeats, and without views they are known as such before their row is made.
    if (!inputs_.complete && !clips_.insert(hash).second) return false;
    data::Row row = RowOf(catalog, clip, inputs_, caption_key);
    if (inputs_.complete && !clips_.insert(WithViews(hash, row)).second) return false;
    share_.clips.push_back({{.name = std::move(row.name),
                             .media = std::move(row.media),
                             .window = row.window,
                             .frames = row.frames,
                             .views = std::move(row.views)},
                            hash});
    return true;
  }

  bool IsOwnAndNew(RandomKey kind, const std::string& caption) {
    const uint64_t hash = kind.With(caption).value();
    return Owns(hash) && captions_.insert(hash).second;
  }

  void AddCaptions(const data::Row& row) {
    if (AnyReads(inputs_, Encoder::Reads::kCaption) && IsOwnAndNew(RandomKey(0), row.caption)) {
      share_.captions.push_back({{.name = row.name, .prompt = row.prompt, .caption = row.caption}});
    }
    if (!AnyReads(inputs_, Encoder::Reads::kFrameCaptions)) return;
    for (const std::string& caption : row.frame_captions) {
      if (!IsOwnAndNew(RandomKey(1), caption)) continue;
      share_.frame_captions.push_back(
          {{.name = row.name, .prompt = row.prompt, .frame_captions = {caption}}});
    }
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
       dataset::PlanEvaluation(context.spec, remainder.catalogs.validation, inputs.count_tokens)) {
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
