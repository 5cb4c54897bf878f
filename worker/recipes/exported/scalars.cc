#include "worker/recipes/exported/scalars.h"

#include <algorithm>

#include "common/status.h"

namespace vtrain::recipes::exported {
namespace {

using Kind = program::Argument::Kind;

bool IsScalar(const program::Graph& graph, const program::Argument& output) {
  if (output.kind != Kind::kValue) {
    return output.kind == Kind::kInteger || output.kind == Kind::kReal ||
           output.kind == Kind::kBool;
  }
  const program::Value& value = graph.values[output.value()];
  return !at::isComplexType(program::ScalarTypeOf(value.type)) &&
         std::ranges::all_of(value.sizes, [](const program::Size& size) { return size.Is(1); });
}

}  // namespace

absl::StatusOr<Scalars> ScalarsOf(const program::Graph& graph) {
  Scalars scalars;
  for (const auto& [key, output] : graph.outputs) {
    if (key.empty() || key == "0") return Invalid("must return a dict, such as {\"loss\": loss}");
    if (IsScalar(graph, output)) scalars[key] = output;
  }
  return scalars;
}

const program::Argument* FindOutput(const program::Graph& graph, const std::string& key) {
  const auto found =
      std::ranges::find_if(graph.outputs, [&](auto& out) { return out.first == key; });
  return found == graph.outputs.end() ? nullptr : &found->second;
}

at::Tensor ValueOf(const program::Argument& scalar, const program::Frame& results,
                   at::Device device) {
  const auto options = at::device(device).dtype(at::kFloat);
  if (scalar.kind == Kind::kReal) return at::full({}, scalar.real, options);
  if (scalar.kind != Kind::kValue) return at::full({}, scalar.integer, options);
  const c10::IValue& held = results.at(scalar.value());
  return held.isTensor() ? held.toTensor().to(at::kFloat).reshape({})
                         : at::full({}, held.toScalar(), options);
}

}  // namespace vtrain::recipes::exported
