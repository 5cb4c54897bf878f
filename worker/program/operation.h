#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <ATen/core/dispatch/Dispatcher.h>
#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include "common/random_key.h"
#include "worker/program/allow_list.h"
#include "worker/program/arithmetic.h"
#include "worker/program/operand.h"

namespace vtrain::program {

// The values that are alive.
using Frame = absl::flat_hash_map<ValueId, c10::IValue>;

struct Settings {
  at::Device device = at::kCPU;
  // What matrix products, convolutions and attention use in place of fp32.
  at::ScalarType type = at::kFloat;
  // Each random node draws from this and its own number, whatever else has run.
  RandomKey key{0};
};

// A node whose operator and arguments have been resolved.
class Operation {
 public:
  // How a value that it defines comes about.
  struct Result {
    ValueId value;
    // The argument whose memory it may share.
    std::optional<ValueId> view_of;
    // It is that very tensor, changed in place, so the frame does not hold it again.
    bool in_place = false;
  };

  // `graph` must outlive it.
  static absl::StatusOr<Operation> Create(const Graph& graph, size_t node);

  const std::vector<ValueId>& reads() const { return reads_; }
  // Those of reads() that it changes.
  const std::vector<ValueId>& writes() const { return writes_; }
  const std::vector<Result>& results() const { return results_; }
  // Whether its results depend on Settings::key.
  bool draws() const { return random_; }
  bool is_assertion() const { return name_.starts_with("_assert"); }
  bool passes_gradients() const { return node_->mode.grad && !name_.starts_with("detach"); }

  // Tensors may have other strides here than in the export: parameters are contiguous, and each
  // device has its own kernels. This makes it right for any.
  void AdaptToStrides(bool result_is_written);
  // A conversion made a copy in the export, but finds nothing to convert where the job's precision
  // has done so already. This makes it copy there too.
  void CopyIfConverting() { must_copy_ = converts_; }

  // Adds its results to the frame. It throws an error that names the node.
  void Run(Frame& frame, const Settings& settings) const;

 private:
  Operation(const Graph& graph, size_t node)
      : graph_(&graph), node_(&graph.nodes[node]), number_(node) {}

  absl::Status FindOperator();
  absl::Status BindOperands();
  absl::Status BindResults();
  const Operand* Find(std::string_view formal) const;
  bool IsIdleDropout() const;
  std::vector<ValueId> SharedWith(const c10::Argument& returned) const;
  bool Reduces(const Frame& frame, const Settings& settings) const;
  c10::IValue Fetch(const Frame& frame, ValueId value, at::ScalarType for_fp32) const;
  void Call(Frame& frame, const Settings& settings) const;

  const Graph* graph_;
  const Node* node_;
  size_t number_;
  std::string_view name_;  // Such as "add_".
  // One of these two is set.
  std::optional<c10::OperatorHandle> operator_;
  const Arithmetic* arithmetic_ = nullptr;
  Numerics numerics_ = Numerics::kMixed;
  bool random_ = false, view_ = false, converts_ = false, must_copy_ = false;
  std::vector<Operand> operands_;
  std::vector<int> statistics_;  // Places of running means and variances among the operands.
  std::vector<ValueId> reads_, writes_;
  std::vector<Result> results_;
};

}  // namespace vtrain::program
