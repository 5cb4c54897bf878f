#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>

#include <ATen/autocast_mode.h>

#include "common/text.h"
#include "worker/program/operation.h"

namespace vtrain::program {
namespace {

using c10::IValue;

// The job's device stands for whichever one the region named.
class AutocastRegion {
 public:
  AutocastRegion(at::DeviceType device, std::optional<DataType> type)
      : device_(device),
        type_before_(at::autocast::get_autocast_dtype(device)),
        cached_before_(at::autocast::is_autocast_cache_enabled()) {
    if (type) at::autocast::set_autocast_dtype(device, ScalarTypeOf(*type));
    // A cached cast would outlive the weights' next update.
    at::autocast::set_autocast_cache_enabled(false);
    at::autocast::set_autocast_enabled(device, true);
  }
  AutocastRegion(const AutocastRegion&) = delete;
  AutocastRegion& operator=(const AutocastRegion&) = delete;
  ~AutocastRegion() {
    at::autocast::set_autocast_enabled(device_, false);
    at::autocast::set_autocast_cache_enabled(cached_before_);
    at::autocast::set_autocast_dtype(device_, type_before_);
  }

 private:
  at::DeviceType device_;
  at::ScalarType type_before_;
  bool cached_before_;
};

void Seed(at::Device device, RandomKey key) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(key.value());
}

// Code that masks with `finfo(x.dtype).min` was exported with fp32's, which 16 bits cannot hold.
void LimitFillValues(const c10::FunctionSchema& schema, torch::jit::Stack& stack) {
  if (stack.empty() || !stack.front().isTensor()) return;
  const at::ScalarType type = stack.front().toTensor().scalar_type();
  if (!at::isReducedFloatingType(type)) return;
  const double limit = type == at::kHalf
                           ? static_cast<double>(std::numeric_limits<at::Half>::max())
                           : static_cast<double>(std::numeric_limits<at::BFloat16>::max());
  for (size_t i = 0; i < stack.size(); ++i) {
    if (!stack[i].isDouble() || std::isinf(stack[i].toDouble())) continue;
    const std::string& name = schema.arguments()[i].name();
    if (name.ends_with("value") || name == "min" || name == "max" ||
        schema.name() == "aten::where") {
      stack[i] = std::clamp(stack[i].toDouble(), -limit, limit);
    }
  }
}

}  // namespace

void Operation::Run(Frame& frame, const Settings& settings) const try {
  const at::AutoGradMode grad(node_->mode.grad && at::GradMode::is_enabled());
  std::optional<AutocastRegion> autocast;
  if (node_->mode.autocast == Mode::Autocast::kOn) {
    autocast.emplace(settings.device.type(), node_->mode.autocast_type);
  }
  if (random_) Seed(settings.device, settings.key.With(number_));
  Call(frame, settings);
} catch (const c10::Error& error) {
  throw std::runtime_error(Printable(node_->Describe()) + ": " + error.what_without_backtrace());
}

// Whether the arguments that were exported in fp32 are passed in the job's 16-bit type.
bool Operation::Reduces(const Frame& frame, const Settings& settings) const {
  if (settings.type == at::kFloat) return false;
  const auto reduced = [&](ValueId value) {
    const Value& exported = graph_->values[value];
    if (!exported.is_tensor || exported.type != DataType::kFloat32) return true;
    return frame.at(value).toTensor().scalar_type() == settings.type;
  };
  // What is changed in place cannot be cast, so the rest follow it.
  if (!writes_.empty()) {
    return graph_->values[writes_.front()].type == DataType::kFloat32 && reduced(writes_.front());
  }
  if (node_->mode.autocast != Mode::Autocast::kOutside) return false;
  return numerics_ == Numerics::kReduced ||
         (numerics_ == Numerics::kUniform && std::ranges::all_of(reads_, reduced));
}

IValue Operation::Fetch(const Frame& frame, ValueId value, at::ScalarType for_fp32) const {
  const IValue& held = frame.at(value);
  if (!held.isTensor() || !held.toTensor().is_floating_point()) return held;
  const at::ScalarType exported = ScalarTypeOf(graph_->values[value].type);
  const at::ScalarType wanted = exported == at::kFloat ? for_fp32 : exported;
  if (held.toTensor().scalar_type() == wanted) return held;
  const bool mixes = numerics_ == Numerics::kMixed && exported == at::kFloat &&
                     node_->mode.autocast == Mode::Autocast::kOutside;
  const bool shared =
      (view_ && numerics_ != Numerics::kFull) || std::ranges::count(writes_, value) > 0;
  return mixes || shared ? held : IValue(held.toTensor().to(wanted));
}

void Operation::Call(Frame& frame, const Settings& settings) const {
  const at::ScalarType for_fp32 = Reduces(frame, settings) ? settings.type : at::kFloat;
  const auto fetch = [&](ValueId value) { return Fetch(frame, value, for_fp32); };
  torch::jit::Stack stack;
  stack.reserve(operands_.size());
  for (const Operand& operand : operands_) stack.push_back(operand.Get(fetch, settings.device));
  // Recomputation makes all of a block's outputs differentiable, which batch norm refuses of these.
  for (const int place : statistics_) {
    if (stack[place].isTensor()) stack[place] = stack[place].toTensor().detach();
  }
  if (arithmetic_ != nullptr) {
    stack = {arithmetic_->apply(stack)};
  } else {
    if (settings.type != at::kFloat) LimitFillValues(operator_->schema(), stack);
    const at::Tensor source = must_copy_ ? stack.front().toTensor() : at::Tensor();
    operator_->callBoxed(stack);
    if (must_copy_ && stack.front().toTensor().is_alias_of(source)) stack.front() = source.clone();
  }
  auto result = results_.begin();
  const auto keep = [&](const Argument& output, IValue value) {
    if (output.kind != Argument::Kind::kValue) return;
    if (!(result++)->in_place) frame[output.value()] = std::move(value);
  };
  for (size_t i = 0; i < stack.size(); ++i) {
    const Argument& output = node_->outputs[i];
    if (output.kind != Argument::Kind::kList) {
      keep(output, std::move(stack[i]));
      continue;
    }
    const c10::ArrayRef<IValue> items = stack[i].toListRef();
    TORCH_CHECK(items.size() == output.items.size(), "it gave ", items.size(),
                " tensors, and was exported for ", output.items.size());
    for (size_t k = 0; k < items.size(); ++k) keep(output.items[k], items[k]);
  }
}

}  // namespace vtrain::program
