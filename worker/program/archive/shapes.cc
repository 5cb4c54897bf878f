#include "worker/program/archive/shapes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "common/status.h"
#include "common/text.h"
#include "worker/program/archive/expression.h"

namespace vtrain::program {
namespace {

// The export names an input in lower case, and one of `**kwargs` by its key alone.
std::string Canonical(const std::string& name) {
  const size_t key = name.rfind("['");
  return key == std::string::npos ? name : "L" + absl::AsciiStrToLower(name.substr(key));
}

class Checker {
 public:
  explicit Checker(const Graph& graph) : graph_(graph) {}

  absl::Status Check(ValueId id, const std::vector<int64_t>& shape) {
    const Value& input = graph_.values[id];
    if (shape.size() != input.sizes.size()) {
      return Invalid("it was exported as ", DescribeSizes(input));
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto actual = static_cast<double>(shape[axis]);
      for (const std::string& source : SourcesOf(id)) {
        known_[absl::StrCat(source, ".size()[", axis, "]")] = actual;
      }
      const Size& size = input.sizes[axis];
      if (!size.expression.empty()) {
        VT_RETURN_IF_ERROR(About(absl::StrCat("axis ", axis), Solve(size.expression, actual)));
      } else if (size.fixed != shape[axis]) {
        return Invalid("axis ", axis, " was exported with the fixed size ", size.fixed);
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckGuards() const {
    for (const std::string& guard : graph_.guards) {
      // Operations are made to suit any layout.
      if (absl::StrContains(guard, ".stride()") || absl::StrContains(guard, ".storage_offset()")) {
        continue;
      }
      const std::optional<double> holds = At(guard, std::nullopt);
      if (holds && *holds != 0) continue;
      return Invalid("the export assumed that ",
                     Printable(absl::StrReplaceAll(guard, {{"L['", ""}, {"'].size()", ".shape"}})),
                     holds ? "" : ", which vtrain cannot work out; export with those sizes fixed");
    }
    return absl::OkStatus();
  }

 private:
  // What a guard may call an input: by its name, by its place, or as one of `*args`.
  std::vector<std::string> SourcesOf(ValueId id) const {
    const std::string& name = graph_.values[id].name;
    std::vector<std::string> sources{absl::StrCat("L['", name, "']")};
    if (graph_.fixed_inputs.empty()) {
      const auto place = std::ranges::find(graph_.inputs, id) - graph_.inputs.begin();
      sources.push_back(absl::StrCat("L['flat_args'][", place, "]"));
    }
    if (const size_t cut = name.rfind('_'); cut != std::string::npos) {
      sources.push_back(absl::StrCat("L['", name.substr(0, cut), "'][", name.substr(cut + 1), "]"));
    }
    return sources;
  }

  // With `guess` for each symbol that has no value yet; those go into `unknown`.
  std::optional<double> At(const std::string& expression, std::optional<double> guess,
                           std::set<std::string>* unknown = nullptr) const {
    return Evaluate(expression, [&](const std::string& name) -> std::optional<double> {
      if (const auto found = known_.find(Canonical(name)); found != known_.end()) {
        return found->second;
      }
      if (unknown != nullptr) unknown->insert(name);
      return guess;
    });
  }

  // An export makes a new size a symbol, times an integer, plus another.
  absl::Status Solve(const std::string& expression, double actual) {
    std::set<std::string> unknown;
    const std::optional<double> first = At(expression, 0, &unknown);
    if (!first || unknown.size() > 1) return absl::OkStatus();
    if (unknown.empty()) {
      if (*first == actual) return absl::OkStatus();
      return Invalid("must be ", *first, ", since the export tied it to another size");
    }
    const double period = At(expression, 1).value_or(0) - *first;
    if (period <= 0 || At(expression, 2) != *first + 2 * period) return absl::OkStatus();
    const double symbol = (actual - *first) / period;
    if (symbol != std::floor(symbol)) {
      return Invalid("was exported for sizes of the form ", period, "k + ", *first);
    }
    known_[*unknown.begin()] = symbol;
    const auto found = graph_.ranges.find(*unknown.begin());
    if (found == graph_.ranges.end()) return absl::OkStatus();
    const auto size_at = [&](int64_t bound) {
      return *first + period * static_cast<double>(bound);
    };
    const auto [lowest, highest] = found->second;
    if (lowest && size_at(*lowest) > 2 && actual < size_at(*lowest)) {
      return Invalid("was exported for sizes of at least ", size_at(*lowest));
    }
    if (highest && actual > size_at(*highest)) {
      return Invalid("was exported for sizes of at most ", size_at(*highest));
    }
    return absl::OkStatus();
  }

  const Graph& graph_;
  std::map<std::string, double> known_;
};

}  // namespace

std::string FirstUse(const Graph& graph, ValueId input) {
  for (const Node& node : graph.nodes) {
    if (node.outputs.empty() || node.target.starts_with("torch.ops.aten.sym_")) continue;
    for (const auto& [name, argument] : node.inputs) {
      if (argument.kind == Argument::Kind::kValue && argument.value() == input) {
        return "; its first use is " + Printable(node.Describe());
      }
    }
  }
  return "";
}

std::string DescribeSizes(const Value& value) {
  const auto write = [](std::string* text, const Size& size) {
    absl::StrAppend(text, size.expression.empty() ? absl::StrCat(size.fixed) : "dynamic");
  };
  return absl::StrCat("[", absl::StrJoin(value.sizes, ", ", write), "]");
}

absl::Status CheckShapes(const Graph& graph, const InputShapes& shapes) {
  Checker checker(graph);
  std::vector<std::string> described;
  for (const auto& [id, shape] : shapes) {
    const Value& input = graph.values[id];
    described.push_back(
        absl::StrCat(Printable(input.name), " of [", absl::StrJoin(shape, ", "), "]"));
    if (const absl::Status fits = checker.Check(id, shape); !fits.ok()) {
      return Invalid("cannot take ", described.back(), ": ", fits.message(), FirstUse(graph, id));
    }
  }
  return About("cannot take " + absl::StrJoin(described, " and "), checker.CheckGuards());
}

}  // namespace vtrain::program
