#include "worker/engine/assembly.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "common/status.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/data/clip_reader.h"
#include "worker/engine/encoder_reads.h"

namespace vtrain::engine {
namespace {

constexpr const char* kVideo = "video";

std::vector<std::string> PixelFields(const Inputs& inputs, Purpose purpose) {
  std::vector<std::string> names = inputs.pixels;
  if (inputs.video) names.emplace_back(kVideo);
  if (purpose == Purpose::kEvaluation) {
    names.insert(names.end(), inputs.evaluation_pixels.begin(), inputs.evaluation_pixels.end());
  }
  return names;
}

void AddPixelFields(const Inputs& inputs, Purpose purpose, data::Row& row) {
  for (const std::string& name : PixelFields(inputs, purpose)) {
    if (const auto found = row.views.find(name); found != row.views.end()) {
      const data::View& view = found->second;
      row.fields[name] = view.blank() ? data::NewClips(1, view.window)[0].zero_() : view.pixels;
    } else if (name == kVideo && !row.prompt &&
               (purpose == Purpose::kEvaluation || inputs.collate)) {
      row.fields[name] = row.pixels;
    }
  }
}

absl::StatusOr<at::Tensor> Stack(std::span<const data::Row> rows, const std::string& field) {
  std::vector<at::Tensor> values;
  values.reserve(rows.size());
  for (const data::Row& row : rows) {
    if (!row.fields.contains(field)) {
      return Invalid("data: ", row.name, " has no '", field, "', unlike others in its batch");
    }
    values.push_back(row.fields.at(field));
  }
  const auto like_first = [&](const at::Tensor& one) { return one.is_same_size(values.front()); };
  return std::ranges::all_of(values, like_first) ? at::stack(values)
                                                 : at::pad_sequence(values, /*batch_first=*/true);
}

// With the views of a sample that has every track.
data::Row StandIn(const Inputs& inputs, const media::Window& window) {
  const media::Location somewhere{.path = "blank"};
  data::Row row{
      .media = somewhere, .window = window, .frames = window.frames, .frame_captions = {""}};
  if (!inputs.complete) return row;
  const dataset::Item item{
      {.frames = static_cast<int32_t>(window.first_frame + window.frames * window.stride),
       .width = window.size.width,
       .height = window.size.height}};
  dataset::Sample sample{.media = somewhere};
  const auto& tracks = *v1::TrackColumns::descriptor();
  for (int i = 0; i < tracks.field_count(); ++i) {
    sample.tracks.push_back({std::string(tracks.field(i)->name()), somewhere, item});
  }
  inputs.complete({sample, item, {0, window}}, row);
  return row;
}

std::vector<int64_t> ShapeOfField(const Encoder& encoder, const data::Row& row) {
  const media::Window& window = WindowOf(encoder, row);
  std::vector<int64_t> shape = encoder.shape(window.frames, window.size);
  if (encoder.reads == Encoder::Reads::kFrameCaptions) shape.insert(shape.begin(), window.frames);
  return shape;
}

}  // namespace

void AskForPixelFields(const Inputs& inputs, Purpose purpose, data::Row& row) {
  for (const std::string& name : PixelFields(inputs, purpose)) {
    if (const auto view = row.views.find(name); view != row.views.end()) {
      view->second.needs_pixels = true;
    } else if (name == kVideo && !row.prompt) {
      row.needs_pixels = true;
    }
  }
}

absl::StatusOr<data::Batch> Assemble(const Inputs& inputs, Purpose purpose,
                                     std::span<data::Row> rows) {
  for (data::Row& row : rows) AddPixelFields(inputs, purpose, row);
  if (inputs.collate) return inputs.collate(rows);
  data::Batch batch;
  for (const data::Row& row : rows) {
    for (const auto& [field, value] : row.fields) {
      if (batch.contains(field)) continue;
      VT_ASSIGN_OR_RETURN(batch[field], Stack(rows, field));
    }
  }
  return batch;
}

data::Batch BlankBatch(const Inputs& inputs, int64_t clips, const media::Window& window) {
  if (inputs.collate) return inputs.collate({});
  const data::Row row = StandIn(inputs, window);
  data::Batch batch;
  for (const std::string& name : PixelFields(inputs, Purpose::kEvaluation)) {
    if (const auto view = row.views.find(name); view != row.views.end()) {
      batch[name] = data::NewClips(clips, view->second.window).zero_();
    } else if (name == kVideo) {
      batch[name] = data::NewClips(clips, window).zero_();
    }
  }
  const auto zeros = [&](std::vector<int64_t> shape, at::ScalarType type) {
    shape.insert(shape.begin(), clips);
    return at::zeros(shape, at::device(at::kCPU).dtype(type));
  };
  for (const Column& column : inputs.columns) batch[column.name] = zeros(column.shape, column.type);
  for (const Encoder& encoder : inputs.encoders) {
    if (!Applies(encoder, row)) continue;
    batch[encoder.field] = zeros(ShapeOfField(encoder, row), encoder.model.type);
  }
  return batch;
}

}  // namespace vtrain::engine
