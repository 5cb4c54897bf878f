#include "worker/recipes/exported/bindings.h"

#include <algorithm>

#include "common/spec_exported.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/program/archive/shapes.h"

namespace vtrain::recipes::exported {
namespace {

constexpr const char* kStep = "step";

Field ColumnField(const engine::Column& column) {
  return {.shape =
              [column](const dataset::BatchShape& batch) {
                std::vector<int64_t> shape = column.shape;
                shape.insert(shape.begin(), batch.clips);
                return shape;
              },
          .take = [column](const data::Batch& batch, auto) { return batch.at(column.name); }};
}

}  // namespace

Field VideoField() {
  return {.shape = [](const dataset::BatchShape& batch) -> std::vector<int64_t> {
            return {batch.clips, 3, batch.frames, batch.size.height, batch.size.width};
          },
          .take =
              [](const data::Batch& batch, auto) {
                const at::Tensor planes = batch.at("video").permute({0, 4, 1, 2, 3}).contiguous();
                return planes.to(at::kFloat).div_(127.5).sub_(1);
              }};
}

absl::StatusOr<Bindings> Bindings::Create(const program::Graph& graph, const Fields& fields) {
  if (std::ranges::count(graph.fixed_inputs, kStep) > 0) {
    return Invalid("its input step was a Python number, which the export fixed; pass a tensor");
  }
  Bindings bindings(graph);
  for (const program::ValueId id : graph.inputs) {
    if (const absl::Status added = bindings.Add(id, fields); !added.ok()) {
      return Invalid("its input ", Printable(graph.values[id].name), " ", added.message(),
                     program::FirstUse(graph, id));
    }
  }
  if (bindings.fields_.empty()) return Invalid("takes no data; give forward an argument 'video'");
  return bindings;
}

absl::Status Bindings::Add(program::ValueId id, const Fields& fields) {
  const program::Value& input = graph_->values[id];
  const at::ScalarType type = program::ScalarTypeOf(input.type);
  if (input.name == kStep) {
    step_ = id;
    return input.sizes.empty() ? absl::OkStatus() : Invalid("must be a tensor without axes");
  }
  if (!input.is_tensor) return Invalid("must be a tensor");
  if (fields.contains(input.name)) {
    fields_[id] = fields.at(input.name);
    return at::isFloatingType(type) ? absl::OkStatus() : Invalid("must be a tensor of floats");
  }
  if (!spec::IsColumnInput(input.name)) {
    return Invalid("needs exported.encoders.", input.name == "latents" ? "autoencoder" : "text");
  }
  const auto dynamic = [](const program::Size& size) { return !size.expression.empty(); };
  if (input.sizes.empty() || at::isComplexType(type) ||
      std::any_of(input.sizes.begin() + 1, input.sizes.end(), dynamic)) {
    return Invalid("is none of video, step, latents and text_embeddings, and as a column of the ",
                   "manifest it needs real numbers, and fixed sizes after the batch's, not ",
                   program::DescribeSizes(input));
  }
  engine::Column& column = columns_.emplace_back(engine::Column{input.name, type});
  for (size_t i = 1; i < input.sizes.size(); ++i) column.shape.push_back(input.sizes[i].fixed);
  fields_[id] = ColumnField(column);
  return absl::OkStatus();
}

bool Bindings::Takes(const std::string& name) const {
  return std::ranges::any_of(
      fields_, [&](const auto& entry) { return graph_->values[entry.first].name == name; });
}

absl::Status Bindings::CheckShape(const dataset::BatchShape& shape) const {
  program::InputShapes shapes;
  for (const auto& [id, field] : fields_) shapes[id] = field.shape(shape);
  return program::CheckShapes(*graph_, shapes);
}

program::Frame Bindings::Bind(const data::Batch& batch, int64_t step,
                              std::optional<RandomKey> key) const {
  program::Frame frame;
  for (const auto& [id, field] : fields_) {
    frame[id] = field.take(batch, key).to(program::ScalarTypeOf(graph_->values[id].type));
  }
  if (!step_) return frame;
  const program::Value& input = graph_->values[*step_];
  const auto options =
      at::device(batch.begin()->second.device()).dtype(program::ScalarTypeOf(input.type));
  frame[*step_] = input.is_tensor ? c10::IValue(at::full({}, step, options)) : c10::IValue(step);
  return frame;
}

}  // namespace vtrain::recipes::exported
