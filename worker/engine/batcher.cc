#include "worker/engine/batcher.h"

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "worker/data/clip_reader.h"
#include "worker/engine/sample_fields.h"

namespace vtrain::engine {
namespace {

at::Tensor Stack(const std::vector<data::Row>& rows, const std::string& field) {
  std::vector<at::Tensor> values;
  values.reserve(rows.size());
  for (const data::Row& row : rows) values.push_back(row.fields.at(field));
  return values.front().dim() == 0 ? at::stack(values)
                                   : at::pad_sequence(values, /*batch_first=*/true);
}

}  // namespace

data::Row RowOf(const dataset::Sample& sample, const media::Window& window, const Inputs& inputs,
                std::optional<RandomKey> caption_key) {
  return {.name = dataset::Describe(sample),
          .media = sample.media,
          .window = window,
          .frames = window.frames,
          .caption = CaptionOf(sample, inputs, caption_key)};
}

data::Batch BlankBatch(const Inputs& inputs, int64_t clips, const media::Window& window) {
  data::Batch batch;
  if (inputs.video) batch["video"] = data::NewClips(clips, window).zero_();
  const auto zeros = [&](std::vector<int64_t> shape, at::ScalarType type) {
    shape.insert(shape.begin(), clips);
    return at::zeros(shape, at::device(at::kCPU).dtype(type));
  };
  for (const Column& column : inputs.columns) batch[column.name] = zeros(column.shape, column.type);
  for (const Encoder& encoder : inputs.encoders) {
    batch[encoder.field] = zeros(encoder.shape(window.frames, window.size), encoder.model.type);
  }
  return batch;
}

data::Row Batcher::Begin(const dataset::Catalog& catalog, const dataset::Clip& clip,
                         std::optional<RandomKey> caption_key) const {
  const dataset::Sample sample = catalog.sample(clip.item);
  data::Row row = RowOf(sample, clip.window, inputs_, caption_key);
  // CheckSamples has seen them all.
  for (const Column& column : inputs_.columns) {
    row.fields[column.name] = ColumnOf(sample, column).value();
  }
  if (cache_ != nullptr) cache_->Recall(row);
  row.needs_pixels =
      inputs_.video || std::ranges::any_of(inputs_.encoders, [&](const Encoder& encoder) {
        return encoder.reads != Encoder::Reads::kCaption && !row.fields.contains(encoder.field);
      });
  return row;
}

absl::Status Batcher::Finish(std::span<data::Batch> batches,
                             std::span<std::vector<data::Row>> rows) {
  if (only_video()) return absl::OkStatus();
  VT_ASSIGN_OR_RETURN(const bool missed, EncodeMissing(rows));
  if (cache_ != nullptr) {
    // A step may need the encoders' memory, but loading them for every step would take too long.
    constexpr int kMissesToStay = 3;
    misses_in_a_row_ = missed ? misses_in_a_row_ + 1 : 0;
    encoders_.set_resident(misses_in_a_row_ >= kMissesToStay);
    if (misses_in_a_row_ < kMissesToStay) encoders_.Unload();
  }
  for (size_t i = 0; i < batches.size(); ++i) {
    if (!inputs_.video) batches[i].erase("video");
    for (const auto& [field, first] : rows[i].front().fields) {
      const at::Tensor stacked = Stack(rows[i], field);
      batches[i][field] = encoders_.device().is_cuda() ? stacked.pin_memory() : stacked;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<data::Batch> Batcher::FinishOne(data::Row row) {
  data::Batch batch;
  if (inputs_.video) batch["video"] = row.pixels.unsqueeze(0);
  std::vector<data::Row> rows{std::move(row)};
  VT_RETURN_IF_ERROR(Finish({&batch, 1}, {&rows, 1}));
  return batch;
}

absl::StatusOr<bool> Batcher::EncodeMissing(std::span<std::vector<data::Row>> rows) {
  bool missed = false;
  for (const Encoder& encoder : inputs_.encoders) {
    for (std::vector<data::Row>& batch : rows) {
      for (data::Row& row : batch) {
        if (row.fields.contains(encoder.field)) continue;
        missed = true;
        // The other ranks are on their way into a collective, so this one cannot stop here.
        VT_RETURN_IF_ERROR(encoders_.Load(encoder, [] { return false; }));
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
    events_.Notice(absl::StrCat(kept.message(), ". Training goes on without keeping new entries"));
  }
}

}  // namespace vtrain::engine
