#include "worker/program/archive/reader.h"

#include <algorithm>
#include <array>
#include <set>
#include <tuple>
#include <utility>

#include "common/status.h"
#include "common/text.h"
#include "worker/program/archive/scope.h"
#include "worker/program/archive/zip.h"

namespace vtrain::program {
namespace {

constexpr int kSchemaMajor = 8, kNewestSchemaMinor = 15;
constexpr size_t kMaxJsonMegabytes = 512, kMaxRepeatedMegabytes = 256;

size_t BytesOf(DataType type) {
  constexpr std::array<size_t, 13> kBytes{1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 2};
  return kBytes.at(static_cast<size_t>(type) - 1);
}

// The bytes from its first element to its last. Doubles cannot overflow here, and are exact for
// any file.
double ExtentOf(const Stored& stored) {
  double span = 1, count = 1;
  for (size_t i = 0; i < stored.sizes.size(); ++i) {
    span += static_cast<double>(stored.sizes[i] - 1) * static_cast<double>(stored.strides.at(i));
    count *= static_cast<double>(std::max<int64_t>(stored.sizes[i], 1));
  }
  const bool empty = std::ranges::count(stored.sizes, 0) > 0;
  constexpr double kMostRepeats = 1 << 26;
  if (count > (empty ? 0 : span) + kMostRepeats) throw Refusal("is far larger than its bytes");
  return empty ? 0 : span * static_cast<double>(BytesOf(stored.type));
}

// The names of a pytree's leaves.
void NameLeaves(const Json& tree, const std::string& name, int depth,
                std::vector<std::string>& names) {
  if (depth > kMaxNesting) throw Refusal("its results nest more than ", kMaxNesting, " deep");
  if (tree.at("type").is_null()) return names.push_back(name);
  const Json& context = tree.at("context");
  const Json keys = context.is_string() ? Json::parse(TextOf(context), nullptr, false) : Json();
  for (size_t i = 0; const Json& child : ListOf(tree.at("children_spec"))) {
    const bool named = keys.is_array() && i < keys.size() && keys[i].is_string();
    const std::string key = named ? TextOf(keys[i]) : absl::StrCat(i);
    NameLeaves(child, name.empty() ? key : absl::StrCat(name, "/", key), depth + 1, names);
    ++i;
  }
}

class Reader {
 public:
  Reader(std::string_view archive, Records records)
      : archive_(archive), records_(std::move(records)) {}

  Graph Read() {
    CheckFormat();
    const Json program = Parse("models/model.json");
    CheckSchema(program.at("schema_version"));
    if (ListOf(program.at("verifiers")).at(0) != "TRAINING") {
      throw Refusal(
          "has been through run_decompositions, which drops detach and no_grad, and so changes "
          "gradients; save it as torch.export.export returns it");
    }
    weights_ = Parse("data/weights/model_weights_config.json");
    constants_ = Parse("data/constants/model_constants_config.json");
    const Json& module = program.at("graph_module");
    Scope scope(module.at("graph"), graph_);
    for (const Json& input : ListOf(module.at("signature").at("input_specs"))) {
      ReadInput(ChoiceOf(input).first, ChoiceOf(input).second, scope);
    }
    scope.ReadNodes();
    ReadOutputs(module, scope);
    ReadLimits(program);
    return std::move(graph_);
  }

 private:
  std::string_view Record(const std::string& name) const {
    if (!records_.contains(name)) throw Refusal("the archive lacks ", name);
    return records_.find(name)->second;
  }

  Json Parse(const std::string& name) const {
    if (Record(name).size() > kMaxJsonMegabytes << 20) {
      throw Refusal(name, " is larger than ", kMaxJsonMegabytes, " MB");
    }
    return Json::parse(Record(name));
  }

  void CheckFormat() const {
    if (records_.contains("serialized_exported_program.json") ||
        records_.contains("data/weights/model.pt")) {
      throw Refusal("has its weights as pickles; export it again with PyTorch 2.9 or 2.10");
    }
    if (!records_.contains("archive_format")) throw Refusal("is not a file from torch.export.save");
    if (Record("archive_version") != "0") throw Refusal("has an unknown archive version");
    if (records_.contains("byteorder") && Record("byteorder") != "little") {
      throw Refusal("was saved on a big-endian machine");
    }
  }

  static void CheckSchema(const Json& version) {
    const int64_t major = IntegerOf(version.at("major")), minor = IntegerOf(version.at("minor"));
    if (major == kSchemaMajor && minor <= kNewestSchemaMinor) return;
    throw Refusal("has schema version ", major, ".", minor, ", and vtrain knows ", kSchemaMajor,
                  ".0 to ", kSchemaMajor, ".", kNewestSchemaMinor, "; export it with PyTorch 2.10");
  }

  void ReadInput(const std::string& kind, const Json& spec, Scope& scope) {
    using Kind = Stored::Kind;
    if (kind == "parameter") {
      ReadStored(spec, TextOf(spec.at("parameter_name")), Kind::kParameter, scope);
    } else if (kind == "buffer") {
      const bool persistent = spec.at("persistent").get<bool>();
      ReadStored(spec, TextOf(spec.at("buffer_name")), persistent ? Kind::kBuffer : Kind::kConstant,
                 scope);
    } else if (kind == "tensor_constant") {
      ReadStored(spec, TextOf(spec.at("tensor_constant_name")), Kind::kConstant, scope);
    } else if (kind == "constant_input") {
      graph_.fixed_inputs.push_back(TextOf(spec.at("name")));
    } else if (kind == "user_input") {
      const Argument input = scope.Define(spec.at("arg"));
      if (input.kind == Argument::Kind::kValue) graph_.inputs.push_back(input.value());
    } else {
      throw Refusal("has an input of the kind '", kind, "', which only calls out of tensors need");
    }
  }

  Stored Locate(const std::string& name, Stored::Kind kind) const try {
    const bool constant = kind == Stored::Kind::kConstant;
    const Json& entry = (constant ? constants_ : weights_).at("config").at(name);
    if (entry.at("use_pickle").get<bool>()) {
      throw Refusal("is pickled, as subclasses of Tensor are, and vtrain unpickles nothing");
    }
    const Json& meta = entry.at("tensor_meta");
    const Value tensor = TensorOf(name, meta);
    Stored stored{{name}, kind, meta.at("requires_grad").get<bool>(), 0, tensor.type};
    for (const Size& size : tensor.sizes) stored.sizes.push_back(size.fixed);
    for (const Json& stride : ListOf(meta.at("strides"))) {
      stored.strides.push_back(SizeOf(stride).fixed);
    }
    if (stored.strides.size() != stored.sizes.size()) throw Refusal("has the wrong strides");
    const std::string_view bytes =
        Record((constant ? "data/constants/" : "data/weights/") + TextOf(entry.at("path_name")));
    const double extent = ExtentOf(stored);
    if (extent == 0) return stored;
    const double first = static_cast<double>(SizeOf(meta.at("storage_offset")).fixed) *
                         static_cast<double>(BytesOf(stored.type));
    if (bytes.empty()) throw Refusal("has no values, as on the meta device");
    if (first + extent > static_cast<double>(bytes.size())) throw Refusal("is cut short");
    stored.offset =
        static_cast<size_t>(bytes.data() - archive_.data()) + static_cast<size_t>(first);
    stored.bytes = static_cast<size_t>(extent);
    return stored;
  } catch (const Refusal& refusal) {
    throw Refusal("the tensor ", name, ": ", refusal.what());
  }

  void ReadStored(const Json& spec, const std::string& name, Stored::Kind kind, Scope& scope) {
    if (name.empty() || !stored_names_.insert(name).second)
      throw Refusal("'", name, "' is stored twice");
    Stored stored = Locate(name, kind);
    const std::string& placeholder = TextOf(spec.at("arg").at("name"));
    const auto [place, is_new] = place_of_view_.emplace(
        View{kind, stored.offset, stored.type, stored.sizes, stored.strides}, graph_.stored.size());
    if (!is_new && stored.bytes > 0) {
      Stored& tied = graph_.stored[place->second];
      tied.names.push_back(name);
      return scope.Alias(placeholder, {Argument::Kind::kValue, tied.value});
    }
    Count(stored);
    stored.value = scope.DefineTensor(placeholder);
    graph_.values[stored.value].type = stored.type;
    graph_.stored.push_back(std::move(stored));
  }

  // Tensors can repeat their elements and overlap each other, but are copied out in full.
  void Count(const Stored& stored) {
    auto bytes = static_cast<double>(BytesOf(stored.type));
    for (const int64_t size : stored.sizes) bytes *= static_cast<double>(size);
    copied_bytes_ += bytes;
    if (copied_bytes_ <= static_cast<double>(archive_.size() + (kMaxRepeatedMegabytes << 20)))
      return;
    throw Refusal("its tensors, up to ", stored.name(), ", are over ", kMaxRepeatedMegabytes,
                  " MB larger than the file; clone those that are expanded or overlap");
  }

  void ReadOutputs(const Json& module, Scope& scope) {
    const Json tree = Json::parse(
        TextOf(ListOf(module.at("module_call_graph")).at(0).at("signature").at("out_spec")));
    std::vector<std::string> names;
    NameLeaves(ListOf(tree).at(1), "", 0, names);
    for (const Json& output : ListOf(module.at("signature").at("output_specs"))) {
      const auto& [kind, spec] = ChoiceOf(output);
      if (kind != "user_output")
        throw Refusal("has an output of the unsupported kind '", kind, "'");
      graph_.outputs.emplace_back(names.at(graph_.outputs.size()), scope.Resolve(spec.at("arg")));
    }
  }

  void ReadLimits(const Json& program) {
    for (const auto& [symbol, bounds] : MapOf(program.at("range_constraints"))) {
      Range& range = graph_.ranges[symbol];
      if (!bounds.at("min_val").is_null()) range.lowest = IntegerOf(bounds.at("min_val"));
      if (!bounds.at("max_val").is_null()) range.highest = IntegerOf(bounds.at("max_val"));
    }
    if (!program.contains("guards_code")) return;
    for (const Json& code : ListOf(program.at("guards_code")))
      graph_.guards.push_back(TextOf(code));
  }

  using View =
      std::tuple<Stored::Kind, size_t, DataType, std::vector<int64_t>, std::vector<int64_t>>;

  std::string_view archive_;
  Records records_;
  Json weights_, constants_;
  Graph graph_;
  std::set<std::string> stored_names_;
  double copied_bytes_ = 0;
  std::map<View, size_t> place_of_view_;  // In Graph::stored.
};

}  // namespace

absl::StatusOr<Graph> ReadGraph(std::string_view archive) try {
  VT_ASSIGN_OR_RETURN(Records records, ListRecords(archive));
  return Reader(archive, std::move(records)).Read();
} catch (const Refusal& refusal) {
  return Invalid(Printable(refusal.what()));
} catch (const std::exception& error) {
  constexpr size_t kLongestCause = 200;
  return Invalid("its graph is damaged: ",
                 Printable(std::string_view(error.what()).substr(0, kLongestCause)));
}

}  // namespace vtrain::program
