#include "worker/engine/batcher.h"

#include <utility>

#include <absl/strings/str_join.h>

#include "common/cancellation.h"
#include "common/status.h"
#include "worker/engine/sample_fields.h"

namespace vtrain::engine {
namespace {

data::Row RowOfSample(const RowOrigin& origin, const Inputs& inputs,
                      std::optional<RandomKey> caption_key) {
  const dataset::Sample& sample = origin.sample;
  const media::Window& window = origin.clip.window;
  data::Row row{.name = dataset::Describe(sample),
                .media = sample.media,
                .window = window,
                .frames = window.frames};
  if (sample.caption_per_frame) {
    row.frame_captions = FrameCaptionsOf(sample, origin.item, window, inputs);
    row.caption = absl::StrJoin(row.frame_captions, " ");
  } else {
    // A pack's length was counted before its clips had their places.
    row.caption = CaptionOf(sample, inputs, origin.clip.key ? origin.clip.key : caption_key);
    if (AnyReads(inputs, Encoder::Reads::kFrameCaptions)) {
      row.frame_captions.assign(window.frames, row.caption);
    }
  }
  if (inputs.complete) inputs.complete(origin, row);
  return row;
}

}  // namespace

data::Row RowOf(const dataset::Catalog& catalog, const dataset::Clip& clip, const Inputs& inputs,
                std::optional<RandomKey> caption_key) {
  const auto key = caption_key ? std::optional(caption_key->With("views")) : std::nullopt;
  return RowOfSample({catalog.sample(clip.item), catalog.items()[clip.item], clip, key}, inputs,
                     caption_key);
}

void Batcher::BeginRowsIn(data::LoaderOptions& options, const dataset::Catalog& catalog,
                          const v1::Train& train) const {
  if (only_video()) return;
  options.packs = inputs_.collate != nullptr;
  options.begin_row = [this, &catalog, &train](const dataset::Clip& clip, RandomKey place) {
    return Begin(catalog, clip, KeyOfCaption(train, place));
  };
}

data::Row Batcher::Begin(const dataset::Catalog& catalog, const dataset::Clip& clip,
                         std::optional<RandomKey> caption_key) const {
  data::Row row = RowOf(catalog, clip, inputs_, caption_key);
  if (!inputs_.columns.empty()) {
    const dataset::Sample sample = catalog.sample(clip.item);
    // CheckSamples has seen them all.
    for (const Column& column : inputs_.columns) {
      row.fields[column.name] = ColumnOf(sample, column).value();
    }
  }
  if (cache_ != nullptr) cache_->Recall(row);
  AskForPixelFields(inputs_, caption_key ? Purpose::kTraining : Purpose::kEvaluation, row);
  for (const Encoder& encoder : inputs_.encoders) {
    if (Lacks(row, encoder)) AskForPixels(encoder, row);
  }
  return row;
}

absl::Status Batcher::Finish(std::span<data::Batch> batches,
                             std::span<std::vector<data::Row>> rows) {
  if (only_video()) return absl::OkStatus();
  VT_RETURN_IF_ERROR(Encode(rows));
  for (size_t i = 0; i < batches.size(); ++i) {
    if (!inputs_.video) batches[i].erase("video");
    VT_ASSIGN_OR_RETURN(const data::Batch fields, Assemble(inputs_, Purpose::kTraining, rows[i]));
    for (const auto& [name, field] : fields) {
      const bool pins = encoders_.device().is_cuda() && !name.starts_with(data::kOnHost);
      batches[i][name] = pins ? field.pin_memory() : field;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<data::Batch> Batcher::FinishOne(data::Row row) {
  std::vector<data::Row> rows{std::move(row)};
  VT_RETURN_IF_ERROR(Encode({&rows, 1}));
  return Assemble(inputs_, Purpose::kEvaluation, rows);
}

absl::Status Batcher::Encode(std::span<std::vector<data::Row>> rows) {
  VT_ASSIGN_OR_RETURN(const bool missed, EncodeMissing(rows));
  if (cache_ != nullptr) {
    // A step may need the encoders' memory, but loading them for every step would take too long.
    constexpr int kMissesToStay = 3;
    misses_in_a_row_ = missed ? misses_in_a_row_ + 1 : 0;
    encoders_.set_resident(misses_in_a_row_ >= kMissesToStay);
    if (misses_in_a_row_ < kMissesToStay) encoders_.Unload();
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Batcher::EncodeMissing(std::span<std::vector<data::Row>> rows) {
  bool missed = false;
  for (const Encoder& encoder : inputs_.encoders) {
    for (std::vector<data::Row>& batch : rows) {
      for (data::Row& row : batch) {
        if (!Lacks(row, encoder)) continue;
        missed = true;
        // The other ranks are on their way into a collective, so this one cannot stop here.
        VT_RETURN_IF_ERROR(encoders_.Load(encoder, Never));
        VT_RETURN_IF_ERROR(encoders_.Encode(encoder, row));
        if (cache_ != nullptr) Keep(encoder, row);
      }
    }
  }
  return missed;
}

void Batcher::Keep(const Encoder& encoder, const data::Row& row) {
  if (!std::exchange(announced_miss_, true)) {
    cache_->Say(absl::StrCat("it lacks the '", encoder.field, "' of ", row.name,
                             "; for this and any later gap, an encoder is loaded again"));
  }
  const absl::Status kept = cache_->Keep(encoder, row);
  if (!kept.ok() && !std::exchange(announced_failure_, true)) {
    cache_->notice()(
        absl::StrCat(kept.message(), ". Training goes on without keeping new entries"));
  }
}

}  // namespace vtrain::engine
