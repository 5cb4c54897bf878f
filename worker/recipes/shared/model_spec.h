// From a spec's `Model` to a config and weights. `key` is where the spec has it, and starts errors.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <nlohmann/json.hpp>

#include "common/status.h"
#include "vtrain/v1/model.pb.h"
#include "worker/checkpoint/tensor_match.h"
#include "worker/engine/frozen_model.h"

namespace vtrain::recipes {

// Calls into the models, which throw, and puts `prefix` before what they refuse.
template <typename Call>
auto Catching(std::string_view prefix, const Call& call) -> absl::StatusOr<decltype(call())> {
  try {
    return call();
  } catch (const std::invalid_argument& error) {
    return Invalid(prefix, error.what());
  }
}

// "" unless the config has text there.
inline std::string TextOf(const nlohmann::json& config, const char* key) {
  return config.contains(key) && config[key].is_string() ? config[key].get<std::string>() : "";
}

// Refuses a spec that names another.
absl::Status SetArchitecture(v1::Model& spec, const std::string& key, const std::string& name);

// The config of `resumed`, if that names the same `from`, whose files are then not needed.
std::optional<nlohmann::json> ResumedConfig(v1::Model& spec, const v1::Model* resumed);

absl::StatusOr<nlohmann::json> WithOwnKeys(nlohmann::json config, const v1::Model& spec,
                                           const std::string& key);

// So that the run folder's spec says all about the model.
absl::Status KeepConfig(v1::Model& spec, const nlohmann::json& config);

// Tells a config.json's architecture, or "" if it does not say. It throws for a foreign one.
using Recogniser = std::function<std::string(const nlohmann::json& config)>;

// The config of `from` under the spec's own keys; sets the architecture. A file of weights without
// a usable config takes that of the folder `stand_in`, if one is given.
absl::StatusOr<nlohmann::json> ResolveConfig(v1::Model& spec, const v1::Model* resumed,
                                             const std::string& key, const Recogniser& recognise,
                                             const std::string& stand_in = "");

using Importer = std::function<checkpoint::NamedTensors(checkpoint::NamedTensors published)>;

// The tensors that `from` names, strictly checked against `shapes`.
absl::StatusOr<checkpoint::NamedTensors> ReadChecked(const v1::Model& spec, const std::string& key,
                                                     const Importer& import,
                                                     const checkpoint::NamedShapes& shapes,
                                                     const engine::Cancelled& cancelled);

// Reads the weights, unless that needs a download.
absl::Status CheckLocalWeights(const std::string& from, const engine::ReadTensors& read);

}  // namespace vtrain::recipes
