#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/dataset/plan/planner.h"
#include "worker/engine/recipe.h"
#include "worker/program/operation.h"

namespace vtrain::recipes::exported {

// Something that a batch gives to the program's input of a certain name.
struct Field {
  std::function<std::vector<int64_t>(const dataset::BatchShape&)> shape;
  // Any noise in it comes from the key, if there is one.
  std::function<at::Tensor(const data::Batch&, std::optional<RandomKey>)> take;
};

using Fields = std::map<std::string, Field>;

// [B, 3, T, H, W] in [-1, 1].
Field VideoField();

// Gives each of a program's inputs its value, by its name: one of `fields`, the step's number, or
// else a column of the manifest.
class Bindings {
 public:
  // `graph` must outlive it.
  static absl::StatusOr<Bindings> Create(const program::Graph& graph, const Fields& fields);

  bool Takes(const std::string& name) const;
  const std::vector<engine::Column>& columns() const { return columns_; }
  absl::Status CheckShape(const dataset::BatchShape& shape) const;

  program::Frame Bind(const data::Batch& batch, int64_t step, std::optional<RandomKey> key) const;

 private:
  explicit Bindings(const program::Graph& graph) : graph_(&graph) {}
  absl::Status Add(program::ValueId id, const Fields& fields);

  const program::Graph* graph_;
  std::map<program::ValueId, Field> fields_;
  std::optional<program::ValueId> step_;
  std::vector<engine::Column> columns_;
};

}  // namespace vtrain::recipes::exported
