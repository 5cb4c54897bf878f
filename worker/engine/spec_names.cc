#include "worker/engine/spec_names.h"

#include <algorithm>
#include <string>
#include <vector>

#include "common/nearest.h"
#include "common/pattern.h"
#include "common/status.h"

namespace vtrain::engine {
namespace {

// The names of one kind of thing.
struct Names {
  template <typename Wanted>
  absl::Status Check(std::string_view key, const Wanted& wanted, bool as_patterns) const {
    for (const std::string& one : wanted) {
      const auto meant = [&](const std::string& name) {
        return as_patterns ? Matches(one, name) : one == name;
      };
      if (std::ranges::any_of(all, meant)) continue;
      return Invalid(key, ": '", one, "' matches no ", kind, "; the nearest is '",
                     Nearest(one, all), "'");
    }
    return absl::OkStatus();
  }

  std::string kind;
  std::vector<std::string> all;
};

absl::Status CheckOptimizer(const Part& part) {
  const std::string& key = part.optimizer_key;
  Names parameters{"parameter"};
  for (const auto& named : part.module->Parameters()) {
    if (named.parameter->fixed) {
      parameters.kind = "trained parameter";
    } else {
      parameters.all.push_back(named.name);
    }
  }
  const auto& frozen = part.optimizer.freeze();
  VT_RETURN_IF_ERROR(parameters.Check(key + ".freeze", frozen, /*as_patterns=*/true));
  if (std::ranges::all_of(parameters.all, [&](auto& name) { return MatchesAny(frozen, name); })) {
    return Invalid(key, ".freeze: leaves nothing to train");
  }
  std::vector<std::string> groups;
  for (const v1::ParameterGroup& group : part.optimizer.groups()) groups.push_back(group.match());
  return parameters.Check(key + ".groups", groups, /*as_patterns=*/true);
}

absl::Status CheckBestMetric(const v1::Checkpoint& options, const Recipe& recipe) {
  if (options.best_metric().empty()) return absl::OkStatus();
  Names scores{"score"};
  for (const Score& score : recipe.Scores()) {
    const bool chosen = scores.all.emplace_back("val/" + score.name) == options.best_metric();
    // The default would keep the worst checkpoint.
    if (chosen && score.lower_is_better && options.best() != v1::BEST_MIN) {
      return Invalid("checkpoint.best: must be min, since a lower ", options.best_metric(),
                     " is better");
    }
  }
  return scores.Check("checkpoint.best_metric", std::vector{options.best_metric()}, false);
}

}  // namespace

absl::Status CheckNames(const v1::JobSpec& spec, Recipe& recipe) {
  Names parts{"part"}, blocks{"block"};
  for (const Part& part : recipe.Parts()) {
    VT_RETURN_IF_ERROR(CheckOptimizer(part));
    parts.all.push_back(part.name);
    for (const auto& [name, block] : part.module->Blocks()) blocks.all.push_back(name);
  }
  VT_RETURN_IF_ERROR(
      blocks.Check("train.recompute", spec.train().recompute(), /*as_patterns=*/true));
  VT_RETURN_IF_ERROR(
      parts.Check("resume_from.fresh_parts", spec.resume_from().fresh_parts(), false));
  VT_RETURN_IF_ERROR(
      parts.Check("resume_from.fresh_optimizers", spec.resume_from().fresh_optimizers(), false));
  for (const v1::InitFrom& source : spec.init_from()) {
    if (source.part().empty()) continue;
    VT_RETURN_IF_ERROR(parts.Check("init_from", std::vector{source.part()}, false));
  }
  return CheckBestMetric(spec.checkpoint(), recipe);
}

}  // namespace vtrain::engine
