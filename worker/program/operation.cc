// What an operation is; operation_run.cc runs it.
#include "worker/program/operation.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/status.h"

namespace vtrain::program {
namespace {

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

bool IsFalse(const Operand* flag) {
  return flag != nullptr && flag->constant().isBool() && !flag->constant().toBool();
}

bool Writes(const c10::Argument& formal) {
  return formal.alias_info() != nullptr && formal.alias_info()->isWrite();
}

}  // namespace

absl::StatusOr<Operation> Operation::Create(const Graph& graph, size_t node) {
  Operation operation(graph, node);
  VT_RETURN_IF_ERROR(operation.FindOperator());
  VT_RETURN_IF_ERROR(operation.BindOperands());
  for (const Operand& operand : operation.operands_) {
    std::ranges::copy(operand.Values(), std::back_inserter(operation.reads_));
  }
  VT_RETURN_IF_ERROR(operation.BindResults());
  return operation;
}

absl::Status Operation::FindOperator() {
  std::string_view target = node_->target;
  arithmetic_ = FindArithmetic(target);
  if (arithmetic_ != nullptr) return absl::OkStatus();
  const bool in_aten = absl::ConsumePrefix(&target, "torch.ops.aten.");
  const std::pair<std::string_view, std::string> parts =
      absl::StrSplit(target, absl::MaxSplits('.', 1));
  name_ = parts.first;
  const std::optional<Numerics> numerics = Allowed(name_);
  if (!in_aten || !numerics) {
    return Invalid(node_->target, " is not among the tensor operators that vtrain runs");
  }
  numerics_ = *numerics;
  operator_ = c10::Dispatcher::singleton().findSchema(
      {absl::StrCat("aten::", name_), parts.second == "default" ? "" : parts.second});
  if (!operator_) return Invalid(node_->target, " is not an operator of this LibTorch");
  return absl::OkStatus();
}

absl::Status Operation::BindOperands() {
  const auto& inputs = node_->inputs;
  if (arithmetic_ != nullptr) {
    if (inputs.size() != arithmetic_->arguments) return Invalid("has the wrong arguments");
    for (const auto& [name, given] : inputs) {
      VT_ASSIGN_OR_RETURN(operands_.emplace_back(), About(name, Operand::OfNumber(given, *graph_)));
    }
    return absl::OkStatus();
  }
  size_t taken = 0;
  for (const c10::Argument& formal : operator_->schema().arguments()) {
    const auto given = std::ranges::find(inputs, formal.name(), [](auto& in) { return in.first; });
    taken += given != inputs.end() ? 1 : 0;
    VT_ASSIGN_OR_RETURN(
        operands_.emplace_back(),
        About(formal.name(),
              Operand::Create(formal, given == inputs.end() ? nullptr : &given->second, *graph_)));
    if (formal.name().starts_with("running_")) {
      statistics_.push_back(static_cast<int>(operands_.size()) - 1);
    }
    if (!Writes(formal)) continue;
    if (operands_.back().constant().isTensor()) return Invalid("changes a number in place");
    std::ranges::copy(operands_.back().Values(), std::back_inserter(writes_));
  }
  if (taken != inputs.size()) return Invalid("has an argument that ", node_->target, " lacks");
  random_ = operator_->hasTag(at::Tag::nondeterministic_seeded) && !IsIdleDropout();
  // These schemas do not say what the kernels do.
  if (IsOneOf(name_, {"batch_norm", "instance_norm"}) && !IsFalse(Find("training")) &&
      !IsFalse(Find("use_input_stats"))) {
    for (const int place : statistics_) {
      std::ranges::copy(operands_[place].Values(), std::back_inserter(writes_));
    }
  }
  if (IsOneOf(name_, {"embedding", "embedding_bag"}) && !IsFalse(Find("sparse"))) {
    return Invalid("sparse gradients are not supported; make the embedding with sparse=False");
  }
  return absl::OkStatus();
}

const Operand* Operation::Find(std::string_view formal) const {
  const std::optional<int> place = operator_->schema().argumentIndexWithName(formal);
  return place ? &operands_[*place] : nullptr;
}

// Also that of attention, or of a recurrent layer.
bool Operation::IsIdleDropout() const {
  const Operand* share = Find(absl::StrContains(name_, "dropout") ? "p" : "dropout_p");
  return IsFalse(Find("train")) ||
         (share != nullptr && share->constant().isDouble() && share->constant().toDouble() == 0);
}

// One argument for all of a result's tensors, or one for each.
std::vector<ValueId> Operation::SharedWith(const c10::Argument& returned) const {
  const std::vector<c10::Argument>& formals = operator_->schema().arguments();
  // An export records `contiguous` only where it copies.
  if (name_ == "contiguous" || (name_ == "to" && !IsFalse(Find("copy")))) return {};
  if (returned.alias_info() != nullptr) {
    for (size_t i = 0; i < formals.size() && Writes(returned); ++i) {
      if (!Writes(formals[i])) continue;
      if (formals[i].alias_info()->beforeSets() == returned.alias_info()->beforeSets()) {
        return operands_[i].Values();
      }
    }
    return operands_.front().Values();
  }
  // These too may return their argument, or a view of it, though their schemas do not say so.
  const bool identity = name_.ends_with("dropout") && name_ != "native_dropout" && IsIdleDropout();
  if (identity || IsOneOf(name_, {"type_as", "_unsafe_view", "broadcast_tensors", "meshgrid",
                                  "atleast_1d", "atleast_2d", "atleast_3d", "conj_physical"})) {
    return operands_.front().Values();
  }
  return name_ == "einsum" && reads_.size() == 1 ? reads_ : std::vector<ValueId>();
}

absl::Status Operation::BindResults() {
  const size_t count = arithmetic_ != nullptr ? 1 : operator_->schema().returns().size();
  if (count == 0 && node_->outputs.size() <= 1 &&
      std::ranges::all_of(node_->outputs,
                          [](auto& out) { return out.kind == Argument::Kind::kNone; })) {
    return absl::OkStatus();
  }
  if (node_->outputs.size() != count) return Invalid("has the wrong number of results");
  for (size_t i = 0; i < count; ++i) {
    const Argument& output = node_->outputs[i];
    const c10::Argument* returned = operator_ ? &operator_->schema().returns()[i] : nullptr;
    const std::vector<ValueId> shared = operator_ ? SharedWith(*returned) : std::vector<ValueId>();
    const auto items =
        output.kind == Argument::Kind::kList ? std::span(output.items) : std::span(&output, 1);
    for (size_t k = 0; k < items.size(); ++k) {
      if (items[k].kind != Argument::Kind::kValue) continue;
      Result& result = results_.emplace_back(Result{items[k].value()});
      if (shared.empty()) continue;
      const ValueId source = shared[std::min(k, shared.size() - 1)];
      converts_ = IsOneOf(name_, {"to", "type_as"}) &&
                  graph_->values[source].type != graph_->values[result.value].type;
      if (converts_) continue;
      result.view_of = source;
      result.in_place = Writes(*returned);
      view_ = !result.in_place;
    }
  }
  // Reading its bits as another type's needs the type that it was exported with.
  if (node_->target == "torch.ops.aten.view.dtype") numerics_ = Numerics::kFull;
  return absl::OkStatus();
}

void Operation::AdaptToStrides(bool result_is_written) {
  // Each takes the same arguments as the one that it replaces.
  auto& dispatcher = c10::Dispatcher::singleton();
  if (node_->target == "torch.ops.aten.view.default" && !result_is_written) {
    operator_ = dispatcher.findSchemaOrThrow("aten::reshape", "");
  } else if (name_ == "contiguous" && result_is_written) {
    operator_ = dispatcher.findSchemaOrThrow("aten::clone", "");
  }
}

}  // namespace vtrain::program
