#include "worker/recipes/exported/parts.h"

#include <algorithm>
#include <set>

#include "common/nearest.h"
#include "common/pattern.h"
#include "common/spec_exported.h"
#include "common/spec_fields.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::recipes::exported {
namespace {

bool Claims(const PartSpec& part, const program::Stored& stored) {
  return std::ranges::any_of(stored.names, [&](const std::string& name) {
    return MatchesAny(part.options.parameters(), name);
  });
}

template <typename Patterns>
absl::Status CheckPatterns(const std::string& key, const Patterns& patterns,
                           const std::vector<std::string>& names, std::string_view kind) {
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(names, [&](auto& name) { return Matches(pattern, name); })) continue;
    return Invalid(
        key, ": '", pattern, "' matches no ", kind,
        names.empty() ? "" : "; the nearest is '" + Printable(Nearest(pattern, names)) + "'");
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<PartSpec> PartsOf(const v1::JobSpec& spec) {
  std::vector<PartSpec> parts{{.loss_key = "exported.program", .optimizer_key = "optimizer"}};
  v1::ExportedPart& model = parts.front().options;
  model.set_name(spec::kExportedModel);
  model.set_loss("loss");
  model.set_start_step(1);
  *model.mutable_optimizer() = spec.optimizer();
  for (int i = 0; i < spec.exported().parts_size(); ++i) {
    const std::string key = spec::IndexKey("exported.parts", i);
    parts.push_back({spec.exported().parts(i), key + ".loss", key + ".optimizer"});
  }
  return parts;
}

int PartOf(const std::vector<PartSpec>& parts, const program::Stored& stored) {
  const auto found = std::ranges::find_if(parts, [&](auto& part) { return Claims(part, stored); });
  return found == parts.end() ? 0 : static_cast<int>(found - parts.begin());
}

absl::Status CheckParts(const std::vector<PartSpec>& parts, const program::Graph& graph) {
  std::vector<std::string> trained;
  bool model_has_one = false;
  for (const program::Stored& stored : graph.stored) {
    if (!program::IsWeight(stored) || !stored.requires_grad) continue;
    trained.insert(trained.end(), stored.names.begin(), stored.names.end());
    const auto claims = std::ranges::count_if(parts, [&](auto& p) { return Claims(p, stored); });
    if (claims > 1) return Invalid("exported.parts: several match ", Printable(stored.name()));
    model_has_one |= claims == 0;
  }
  if (trained.empty())
    return Invalid("exported.program: has no parameter that requires a gradient");
  for (int i = 1; i < std::ssize(parts); ++i) {
    VT_RETURN_IF_ERROR(CheckPatterns(spec::IndexKey("exported.parts", i - 1) + ".parameters",
                                     parts[i].options.parameters(), trained, "trained parameter"));
  }
  if (model_has_one) return absl::OkStatus();
  return Invalid("exported.parts: leave no parameter to the part '", spec::kExportedModel, "'");
}

absl::Status CheckBlocks(const v1::Exported& options, const program::Graph& graph) {
  std::set<std::string> paths;
  for (const program::Node& node : graph.nodes) {
    for (const program::ModuleCall& call : node.modules) {
      paths.insert(call.path);
      if (MatchesAny(options.blocks(), call.path)) break;
    }
  }
  return CheckPatterns("exported.blocks", options.blocks(), {paths.begin(), paths.end()},
                       "submodule that is called, and is not in another block");
}

}  // namespace vtrain::recipes::exported
