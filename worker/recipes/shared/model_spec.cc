#include "worker/recipes/shared/model_spec.h"

#include <utility>

#include <google/protobuf/json/json.h>

#include "common/cancellation.h"
#include "common/rpc.h"
#include "worker/checkpoint/hub.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/checkpoint/weights_source.h"

namespace vtrain::recipes {
namespace {

using nlohmann::json;

absl::StatusOr<json> PublishedConfig(v1::Model& spec, const std::string& key,
                                     const Recogniser& recognise, const std::string& stand_in) {
  const std::string from_key = key + ".from";
  std::string name;
  const auto read = [&](const std::string& source) -> absl::StatusOr<json> {
    VT_ASSIGN_OR_RETURN(json config, checkpoint::ReadPretrainedConfig(source));
    VT_ASSIGN_OR_RETURN(name, Catching("", [&] { return recognise(config); }));
    return config;
  };
  absl::StatusOr<json> config = read(spec.from());
  // A file may lie beside another model's config.
  const bool is_file = !checkpoint::SourceName::Parse(spec.from()).file.empty();
  if (!config.ok() && is_file && !stand_in.empty()) config = read(stand_in);
  const bool bare = is_file && absl::IsNotFound(config.status());
  if (bare && !spec.architecture().empty()) return json::object();
  if (bare)
    return Invalid(from_key, ": ", config.status().message(), "; set architecture and config");
  VT_RETURN_IF_ERROR(About(from_key, config.status()));
  if (!name.empty()) VT_RETURN_IF_ERROR(SetArchitecture(spec, key, name));
  if (!spec.architecture().empty()) return config;
  return Invalid(from_key, ": its config.json does not name its model; set architecture");
}

}  // namespace

absl::Status SetArchitecture(v1::Model& spec, const std::string& key, const std::string& name) {
  if (!spec.architecture().empty() && spec.architecture() != name) {
    return Invalid(key, ".architecture: 'from' holds a ", name, " model");
  }
  spec.set_architecture(name);
  return absl::OkStatus();
}

std::optional<json> ResumedConfig(v1::Model& spec, const v1::Model* resumed) {
  if (resumed == nullptr || spec.from().empty() || resumed->from() != spec.from()) return {};
  if (spec.architecture().empty()) spec.set_architecture(resumed->architecture());
  return json::parse(ToJson(resumed->config()));
}

absl::StatusOr<json> WithOwnKeys(json config, const v1::Model& spec, const std::string& key) {
  std::string text;
  VT_RETURN_IF_ERROR(
      About(key + ".config", google::protobuf::json::MessageToJsonString(spec.config(), &text)));
  const json own = json::parse(text);
  for (const auto& [name, value] : own.items()) {
    if (!value.is_null() || !config.contains(name)) config[name] = value;
  }
  return config;
}

absl::Status KeepConfig(v1::Model& spec, const json& config) {
  spec.clear_config();
  return google::protobuf::json::JsonStringToMessage(config.dump(), spec.mutable_config());
}

absl::StatusOr<json> ResolveConfig(v1::Model& spec, const v1::Model* resumed,
                                   const std::string& key, const Recogniser& recognise,
                                   const std::string& stand_in) {
  std::optional<json> config = ResumedConfig(spec, resumed);
  if (!config && !spec.from().empty()) {
    VT_ASSIGN_OR_RETURN(config, PublishedConfig(spec, key, recognise, stand_in));
  }
  return WithOwnKeys(config.value_or(json::object()), spec, key);
}

absl::StatusOr<checkpoint::NamedTensors> ReadChecked(const v1::Model& spec, const std::string& key,
                                                     const Importer& import,
                                                     const checkpoint::NamedShapes& shapes,
                                                     const engine::Cancelled& cancelled) {
  const std::string from_key = key + ".from";
  VT_ASSIGN_OR_RETURN(const auto all,
                      About(from_key, checkpoint::ReadWeights(spec.from(), cancelled)));
  VT_ASSIGN_OR_RETURN(const auto entry,
                      About(key + ".entry", checkpoint::SelectEntry(all, spec.entry())));
  VT_ASSIGN_OR_RETURN(auto weights, Catching(from_key + ": ", [&] { return import(entry); }));
  const auto& may_lack = spec.allow_missing();
  VT_RETURN_IF_ERROR(
      About(from_key, checkpoint::CheckMatch(weights, shapes, {may_lack.begin(), may_lack.end()})));
  return weights;
}

absl::Status CheckLocalWeights(const std::string& from, const engine::ReadTensors& read) {
  if (from.empty() || checkpoint::IsHubName(from)) return absl::OkStatus();
  return read(Never).status();
}

}  // namespace vtrain::recipes
