#pragma once

#include <vector>

#include <ATen/ATen.h>
#include <ATen/core/function_schema.h>
#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "worker/program/archive/graph.h"

namespace vtrain::program {

at::ScalarType ScalarTypeOf(DataType type);

// One argument of a call, checked against the operator's schema and ready to be passed.
class Operand {
 public:
  using Fetch = absl::FunctionRef<c10::IValue(ValueId)>;

  // `given` is null if the node leaves the argument out.
  static absl::StatusOr<Operand> Create(const c10::Argument& formal, const Argument* given,
                                        const Graph& graph);
  // For a node that has no schema.
  static absl::StatusOr<Operand> OfNumber(const Argument& given, const Graph& graph);

  c10::IValue Get(Fetch fetch, at::Device device) const;

  // The graph's values in it.
  std::vector<ValueId> Values() const;
  // None, unless it is a constant.
  const c10::IValue& constant() const { return constant_; }

 private:
  enum class Form { kConstant, kValue, kNumberAsTensor, kNumberAsReal, kDevice, kList };

  static absl::StatusOr<Operand> Bind(const c10::TypePtr& formal, const Argument& given,
                                      const Graph& graph);
  static absl::StatusOr<Operand> BindList(const c10::TypePtr& element, const Argument& given,
                                          const Graph& graph);
  static Operand Constant(c10::IValue constant);
  static Operand Variable(Form form, ValueId value);

  Form form_ = Form::kConstant;
  c10::IValue constant_;
  ValueId value_ = 0;
  c10::TypePtr element_type_;
  std::vector<Operand> items_;
};

}  // namespace vtrain::program
