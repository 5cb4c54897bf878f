#include "worker/program/archive/scope.h"

#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

namespace vtrain::program {
namespace {

using Kind = Argument::Kind;

// A node that has been blamed is not blamed again by the regions around it.
struct NodeRefusal : Refusal {
  using Refusal::Refusal;
};

// The innermost frame of a traceback that is not PyTorch's own, as "file:line: code".
std::string SourceOf(std::string_view trace) {
  std::string source;
  for (std::string_view frame : absl::StrSplit(trace, "File \"", absl::SkipWhitespace())) {
    const std::pair<std::string_view, std::string_view> file =
        absl::StrSplit(frame, absl::MaxSplits("\", line ", 1));
    const bool internal = absl::StrContains(file.first, "/torch/") || file.first.starts_with('<');
    if (file.second.empty() || (internal && !source.empty())) continue;
    const std::vector<std::string_view> lines = absl::StrSplit(file.second, '\n');
    source = absl::StrCat(file.first, ":", lines[0].substr(0, lines[0].find(',')));
    const std::string_view code = lines.size() > 1 ? absl::StripAsciiWhitespace(lines[1]) : "";
    if (!code.empty()) absl::StrAppend(&source, ": ", code);
  }
  return source;
}

// From "key,path,class;key,path,class".
std::vector<ModuleCall> ModulesOf(std::string_view stack) {
  std::vector<ModuleCall> calls;
  for (const std::string_view frame : absl::StrSplit(stack, ';', absl::SkipEmpty())) {
    const std::vector<std::string> fields = absl::StrSplit(frame, ',');
    if (fields.size() == 3 && !fields[1].empty()) calls.push_back({fields[0], fields[1]});
  }
  return calls;
}

// Of the first value in an argument, or "".
std::string NameIn(const Json& argument) {
  const Json& content = ChoiceOf(argument).second;
  const Json& first = content.is_array() && !content.empty() ? content.front() : content;
  for (const char* key : {"name", "as_name"}) {
    if (first.contains(key)) return TextOf(first.at(key));
  }
  return "";
}

Node Heading(const Json& json) {
  Node node{.target = TextOf(json.at("target"))};
  const Json::array_t& outputs = ListOf(json.at("outputs"));
  if (!outputs.empty()) node.name = NameIn(outputs.front());
  if (node.name.empty()) node.name = node.target;
  const Json& metadata = json.at("metadata");
  node.source = SourceOf(metadata.value("stack_trace", ""));
  node.modules = ModulesOf(metadata.value("nn_module_stack", ""));
  return node;
}

// The kind of a list's items, or "".
std::string_view ItemKind(std::string_view kind) {
  for (const std::string_view list :
       {"as_tensors", "as_ints", "as_floats", "as_strings", "as_bools", "as_sym_ints",
        "as_sym_floats", "as_sym_bools", "as_optional_tensors"}) {
    if (kind == list) return list.substr(0, list.size() - 1);
  }
  return "";
}

Argument Constant(std::string_view kind, const Json& content) {
  if (kind == "as_none") return {};
  if (kind == "as_int") return {Kind::kInteger, IntegerOf(content)};
  if (kind == "as_bool") return {Kind::kBool, content.get<bool>() ? 1 : 0};
  if (kind == "as_float") return {.kind = Kind::kReal, .real = RealOf(content)};
  if (kind == "as_complex") {
    return {Kind::kComplex, 0, RealOf(content.at("real")), RealOf(content.at("imag"))};
  }
  if (kind == "as_string") return {.kind = Kind::kText, .text = TextOf(content)};
  if (kind == "as_scalar_type") return {Kind::kDataType, static_cast<int>(DataTypeOf(content))};
  if (kind == "as_memory_format") return {Kind::kMemoryFormat, IntegerOf(content)};
  if (kind == "as_layout") return {Kind::kLayout, IntegerOf(content)};
  if (kind == "as_device") return {Kind::kDevice};
  throw Refusal("an argument of the kind '", kind, "' is not supported");
}

}  // namespace

Argument Scope::Define(const Json& argument) { return Read(argument, Names::kNew); }
Argument Scope::Resolve(const Json& argument) { return Read(argument, Names::kKnown); }

ValueId Scope::DefineTensor(const std::string& name) {
  return Named(name, /*is_tensor=*/true, Names::kNew).value();
}

void Scope::Alias(const std::string& name, Argument argument) {
  if (argument.kind == Kind::kList || argument.kind == Kind::kText) {
    throw Refusal(name, " is neither a tensor nor a number");
  }
  if (!names_.emplace(name, std::move(argument)).second) throw Refusal(name, " is defined twice");
}

Argument Scope::Named(const std::string& name, bool is_tensor, Names names) {
  if (names == Names::kNew) {
    Alias(name, {Kind::kValue, std::ssize(graph_.values)});
    graph_.values.push_back(is_tensor ? TensorOf(name, json_.at("tensor_values").at(name))
                                      : Value{name});
  }
  if (!names_.contains(name)) throw Refusal(name, " is used before it is defined");
  return names_.at(name);
}

Argument Scope::ReadItem(std::string_view kind, const Json& content, Names names) {
  if (kind == "as_tensor") return Named(TextOf(content.at("name")), /*is_tensor=*/true, names);
  if (kind != "as_optional_tensor" && !kind.starts_with("as_sym_")) return Constant(kind, content);
  const auto& [inner, held] = ChoiceOf(content);
  if (inner == "as_tensor") return ReadItem(inner, held, names);
  if (inner == "as_name") return Named(TextOf(held), /*is_tensor=*/false, names);
  return Constant(inner, held);
}

Argument Scope::Read(const Json& argument, Names names) {
  const auto& [kind, content] = ChoiceOf(argument);
  const std::string_view item_kind = ItemKind(kind);
  if (item_kind.empty()) return ReadItem(kind, content, names);
  Argument list{Kind::kList};
  for (const Json& item : ListOf(content)) list.items.push_back(ReadItem(item_kind, item, names));
  return list;
}

void Scope::ReadNodes() {
  for (const Json& json : ListOf(json_.at("nodes"))) {
    if (graph_.nodes.size() >= kMaxNodes) throw NodeRefusal("has more than ", kMaxNodes, " nodes");
    Node node = Heading(json);
    try {
      ReadNode(json, node);
    } catch (const NodeRefusal&) {
      throw;
    } catch (const Refusal& refusal) {
      throw NodeRefusal(node.Describe(), ": ", refusal.what());
    }
  }
}

void Scope::ReadNode(const Json& json, Node& node) {
  const Json::array_t& inputs = ListOf(json.at("inputs"));
  Mode mode = mode_;
  if (node.target == "torch.ops.higher_order.wrap_with_set_grad_enabled") {
    mode.grad = inputs.at(0).at("arg").at("as_bool").get<bool>();
    return ReadRegion(json, mode, 1);
  }
  if (node.target == "torch.ops.higher_order.wrap_with_autocast") {
    const Argument type = Resolve(inputs.at(1).at("arg"));
    if (type.kind == Kind::kDataType) mode.autocast_type = static_cast<DataType>(type.integer);
    const bool enabled = inputs.at(2).at("arg").at("as_bool").get<bool>();
    mode.autocast = enabled ? Mode::Autocast::kOn : Mode::Autocast::kOff;
    return ReadRegion(json, mode, 4);
  }
  if (node.target.starts_with("torch.ops.higher_order.")) {
    throw Refusal(node.target, " is not supported: a program has no branches, loops or callbacks");
  }
  // It pins the devices and types of the export, which a job changes.
  if (node.target == "torch.ops.aten._assert_tensor_metadata.default") return;
  node.mode = mode;
  for (const Json& input : inputs) {
    node.inputs.emplace_back(TextOf(input.at("name")), Resolve(input.at("arg")));
  }
  for (const Json& output : ListOf(json.at("outputs"))) {
    node.outputs.push_back(Define(output));
  }
  graph_.nodes.push_back(std::move(node));
}

// After its settings, a region's node has its graph, and then that graph's arguments.
void Scope::ReadRegion(const Json& json, Mode mode, size_t settings) {
  if (depth_ >= kMaxNesting) throw Refusal("regions nest more than ", kMaxNesting, " deep");
  const Json::array_t& inputs = ListOf(json.at("inputs"));
  const Json& body = inputs.at(settings).at("arg").at("as_graph").at("graph");
  Scope region(body, graph_, mode, depth_ + 1);
  for (size_t i = settings + 1; const Json& input : ListOf(body.at("inputs"))) {
    Argument given = Resolve(inputs.at(i++).at("arg"));
    if (!NameIn(input).empty()) region.Alias(NameIn(input), std::move(given));
  }
  region.ReadNodes();
  size_t next = 0;
  const auto take = [&](const std::string& name) {
    Argument result = region.Resolve(ListOf(body.at("outputs")).at(next++));
    if (!name.empty()) Alias(name, std::move(result));
  };
  for (const Json& output : ListOf(json.at("outputs"))) {
    const auto& [kind, content] = ChoiceOf(output);
    if (kind == "as_tensors") {
      for (const Json& tensor : ListOf(content)) take(TextOf(tensor.at("name")));
    } else if (kind != "as_none" || next < ListOf(body.at("outputs")).size()) {
      take(NameIn(output));
    }
  }
}

}  // namespace vtrain::program
