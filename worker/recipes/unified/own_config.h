#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/status.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes::unified {

// As ResolveConfig, for a model whose published config holds more than its own keys, or nests them.
// `read` gives that of `from`. Fills in the spec's architecture.
inline absl::StatusOr<nlohmann::json> ResolveOwnKeys(
    v1::Model& spec, const v1::Model* resumed, const std::string& key,
    const std::string& architecture, const std::function<absl::StatusOr<nlohmann::json>()>& read,
    nlohmann::json (*own_keys)(const nlohmann::json& published)) {
  std::optional<nlohmann::json> config = ResumedConfig(spec, resumed);
  if (!spec.architecture().empty() && spec.architecture() != architecture) {
    return Invalid(key, ".architecture: must be ", architecture);
  }
  if (!config && !spec.from().empty()) {
    const absl::StatusOr<nlohmann::json> published = read();
    // A bare file of weights, of which the spec tells the rest.
    if (!absl::IsNotFound(published.status()) || spec.config().fields().empty()) {
      VT_RETURN_IF_ERROR(About(key + ".from", published.status()));
      VT_ASSIGN_OR_RETURN(
          config, Catching(key + ".from: its config's ", [&] { return own_keys(*published); }));
    }
  }
  spec.set_architecture(architecture);
  return WithOwnKeys(config.value_or(nlohmann::json::object()), spec, key);
}

}  // namespace vtrain::recipes::unified
