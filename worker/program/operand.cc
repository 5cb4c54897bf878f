#include "worker/program/operand.h"

#include <algorithm>
#include <array>
#include <utility>

#include <ATen/ScalarOps.h>

#include "common/status.h"

namespace vtrain::program {
namespace {

using c10::IValue;
using c10::TypeKind;
using Kind = Argument::Kind;

c10::TypePtr Required(const c10::TypePtr& type) {
  const auto optional = type->cast<c10::OptionalType>();
  return optional ? optional->getElementType() : type;
}

std::optional<IValue> NumberOf(const Argument& given) {
  if (given.kind == Kind::kBool) return IValue(given.integer != 0);
  if (given.kind == Kind::kInteger) return IValue(given.integer);
  if (given.kind == Kind::kReal) return IValue(given.real);
  if (given.kind != Kind::kComplex) return std::nullopt;
  return IValue(c10::complex<double>(given.real, given.imaginary));
}

// Like a Python number, it takes no part in choosing a result's type, and suits any device.
IValue Wrapped(const IValue& number) {
  return at::native::wrapped_scalar_tensor(number.toScalar());
}

std::optional<IValue> ConstantOf(TypeKind formal, const Argument& given) {
  constexpr int kStrided = 7;
  constexpr std::array kFormats{at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast,
                                at::MemoryFormat::ChannelsLast3d, at::MemoryFormat::Preserve};
  const std::optional<IValue> number = NumberOf(given);
  const bool whole = given.kind == Kind::kInteger || given.kind == Kind::kBool;
  if (formal == TypeKind::TensorType && number) return Wrapped(*number);
  if (formal == TypeKind::NumberType) return number;
  if (formal == TypeKind::FloatType && (whole || given.kind == Kind::kReal)) {
    return number->toScalar().toDouble();
  }
  if (formal == TypeKind::BoolType && whole) return given.integer != 0;
  if ((formal == TypeKind::IntType || formal == TypeKind::SymIntType) && whole)
    return given.integer;
  if (formal == TypeKind::StringType && given.kind == Kind::kText) return given.text;
  if (formal == TypeKind::ScalarTypeType && given.kind == Kind::kDataType) {
    return ScalarTypeOf(static_cast<DataType>(given.integer));
  }
  if (formal == TypeKind::LayoutType && given.kind == Kind::kLayout && given.integer == kStrided) {
    return at::kStrided;
  }
  if (formal == TypeKind::MemoryFormatType && given.kind == Kind::kMemoryFormat &&
      given.integer >= 1 && given.integer <= std::ssize(kFormats)) {
    return kFormats[given.integer - 1];
  }
  return std::nullopt;
}

}  // namespace

at::ScalarType ScalarTypeOf(DataType type) {
  constexpr std::array kTypes{at::kByte,        at::kChar,         at::kShort,         at::kInt,
                              at::kLong,        at::kHalf,         at::kFloat,         at::kDouble,
                              at::kComplexHalf, at::kComplexFloat, at::kComplexDouble, at::kBool,
                              at::kBFloat16};
  return kTypes.at(static_cast<size_t>(type) - 1);
}

Operand Operand::Constant(IValue constant) {
  Operand operand;
  operand.constant_ = std::move(constant);
  return operand;
}

Operand Operand::Variable(Form form, ValueId value) {
  Operand operand;
  operand.form_ = form;
  operand.value_ = value;
  return operand;
}

absl::StatusOr<Operand> Operand::Create(const c10::Argument& formal, const Argument* given,
                                        const Graph& graph) {
  const c10::TypePtr type = Required(formal.real_type());
  // Whatever device the export named, or took for granted, is now the job's.
  if (type->kind() == TypeKind::DeviceObjType) return Variable(Form::kDevice, 0);
  if (formal.name() == "pin_memory") return Constant({});
  if (given == nullptr) {
    if (!formal.default_value()) return Invalid("is missing");
    return Constant(*formal.default_value());
  }
  if (formal.N() && given->kind == Kind::kInteger) {
    return Bind(type, {.kind = Kind::kList, .items = std::vector(*formal.N(), *given)}, graph);
  }
  return Bind(formal.real_type(), *given, graph);
}

absl::StatusOr<Operand> Operand::OfNumber(const Argument& given, const Graph& graph) {
  return Bind(c10::NumberType::get(), given, graph);
}

absl::StatusOr<Operand> Operand::Bind(const c10::TypePtr& formal, const Argument& given,
                                      const Graph& graph) {
  const c10::TypePtr type = Required(formal);
  const TypeKind kind = type->kind();
  if (given.kind == Kind::kNone && formal->kind() == TypeKind::OptionalType) return Constant({});
  if (given.kind == Kind::kList && kind == TypeKind::ListType) {
    return BindList(type->containedType(0), given, graph);
  }
  if (given.kind != Kind::kValue) {
    if (std::optional<IValue> constant = ConstantOf(kind, given)) return Constant(*constant);
  } else if (graph.values[given.value()].is_tensor) {
    if (kind == TypeKind::TensorType) return Variable(Form::kValue, given.value());
  } else if (kind == TypeKind::TensorType) {
    return Variable(Form::kNumberAsTensor, given.value());
  } else if (kind == TypeKind::FloatType) {
    return Variable(Form::kNumberAsReal, given.value());
  } else if (kind == TypeKind::NumberType || kind == TypeKind::IntType ||
             kind == TypeKind::SymIntType || kind == TypeKind::BoolType) {
    return Variable(Form::kValue, given.value());
  }
  return Invalid("is not a supported value of the type ", formal->str());
}

absl::StatusOr<Operand> Operand::BindList(const c10::TypePtr& element, const Argument& given,
                                          const Graph& graph) {
  Operand list = Variable(Form::kList, 0);
  list.element_type_ = element->kind() == TypeKind::SymIntType ? c10::IntType::get() : element;
  for (const Argument& item : given.items) {
    VT_ASSIGN_OR_RETURN(list.items_.emplace_back(), Bind(element, item, graph));
  }
  const auto constant = [](const Operand& item) { return item.form_ == Form::kConstant; };
  if (!std::ranges::all_of(list.items_, constant)) return list;
  return Constant(list.Get([](ValueId) { return IValue(); }, at::kCPU));
}

IValue Operand::Get(Fetch fetch, at::Device device) const {
  switch (form_) {
    case Form::kConstant:
      return constant_;
    case Form::kValue:
      return fetch(value_);
    case Form::kNumberAsTensor:
      return Wrapped(fetch(value_));
    case Form::kNumberAsReal:
      return fetch(value_).toScalar().toDouble();
    case Form::kDevice:
      return device;
    case Form::kList:
      break;
  }
  c10::impl::GenericList list(element_type_);
  list.reserve(items_.size());
  for (const Operand& item : items_) list.push_back(item.Get(fetch, device));
  return list;
}

std::vector<ValueId> Operand::Values() const {
  if (form_ == Form::kConstant || form_ == Form::kDevice) return {};
  if (form_ != Form::kList) return {value_};
  std::vector<ValueId> values;
  for (const Operand& item : items_) {
    if (item.form_ != Form::kConstant && item.form_ != Form::kDevice) values.push_back(item.value_);
  }
  return values;
}

}  // namespace vtrain::program
