#include "worker/recipes/autoencoder/model_spec.h"

#include <stdexcept>

#include <google/protobuf/json/json.h>

#include "common/rpc.h"
#include "common/status.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/models/registry.h"

namespace vtrain::recipes::autoencoder {
namespace {

using nlohmann::json;

// Calls into the models, which throw, and puts `key` before what they refuse.
template <typename Call>
auto Catching(std::string_view key, const Call& call) -> absl::StatusOr<decltype(call())> {
  try {
    return call();
  } catch (const std::invalid_argument& error) {
    return Invalid(key, error.what());
  }
}

// The config that the spec's own keys are laid over. Sets the architecture if it has one.
absl::StatusOr<json> BaseConfig(v1::Model& spec, const v1::Model* resumed) {
  if (spec.from().empty()) return json::object();
  if (resumed != nullptr && resumed->from() == spec.from()) {
    if (spec.architecture().empty()) spec.set_architecture(resumed->architecture());
    return json::parse(ToJson(resumed->config()));
  }
  VT_ASSIGN_OR_RETURN(const json config, About("autoencoder.model.from",
                                               checkpoint::ReadPretrainedConfig(spec.from())));
  const auto class_name = config.find("_class_name");
  if (class_name == config.end() || !class_name->is_string()) {
    if (!spec.architecture().empty()) return config;
    return Invalid("autoencoder.model.from: its config.json has no _class_name; set architecture");
  }
  VT_ASSIGN_OR_RETURN(const std::string name, Catching("autoencoder.model.from: ", [&] {
                        return models::AutoencoderOfClass(class_name->get<std::string>()).name;
                      }));
  if (!spec.architecture().empty() && spec.architecture() != name) {
    return Invalid("autoencoder.model.architecture: 'from' holds a ", name, " model");
  }
  spec.set_architecture(name);
  return config;
}

}  // namespace

absl::StatusOr<std::unique_ptr<models::VideoAutoencoder>> BuildModel(v1::Model& spec,
                                                                     const v1::Model* resumed) {
  VT_ASSIGN_OR_RETURN(json config, BaseConfig(spec, resumed));
  std::string own_keys;
  VT_RETURN_IF_ERROR(About("autoencoder.model.config",
                           google::protobuf::json::MessageToJsonString(spec.config(), &own_keys)));
  const json own = json::parse(own_keys);
  for (const auto& [key, value] : own.items()) {
    if (!value.is_null() || !config.contains(key)) config[key] = value;
  }
  VT_ASSIGN_OR_RETURN(const auto create, Catching("autoencoder.model.architecture: ", [&] {
                        return models::AutoencoderNamed(spec.architecture()).create;
                      }));
  VT_ASSIGN_OR_RETURN(auto model,
                      Catching("autoencoder.model.config.", [&] { return create(config); }));
  spec.clear_config();
  VT_RETURN_IF_ERROR(
      google::protobuf::json::JsonStringToMessage(model->Config().dump(), spec.mutable_config()));
  return model;
}

absl::StatusOr<checkpoint::NamedTensors> ReadModelWeights(const v1::Model& spec,
                                                          const models::VideoAutoencoder& model,
                                                          const checkpoint::NamedShapes& shapes,
                                                          const std::function<bool()>& cancelled) {
  constexpr const char* kKey = "autoencoder.model.from";
  VT_ASSIGN_OR_RETURN(auto weights, About(kKey, checkpoint::ReadWeights(spec.from(), cancelled)));
  weights = model.Import(std::move(weights));
  const auto& may_lack = spec.allow_missing();
  VT_RETURN_IF_ERROR(
      About(kKey, checkpoint::CheckMatch(weights, shapes, {may_lack.begin(), may_lack.end()})));
  return weights;
}

absl::Status WriteModel(FileSystem& files, const std::filesystem::path& folder,
                        const v1::Model& spec, const models::VideoAutoencoder& model,
                        checkpoint::NamedTensors weights,
                        const std::optional<models::LatentStatistics>& statistics) {
  auto [config, tensors] = model.Publish(std::move(weights), statistics);
  config["_class_name"] = models::AutoencoderNamed(spec.architecture()).diffusers_class;
  return checkpoint::WritePretrained(files, folder, config, tensors);
}

}  // namespace vtrain::recipes::autoencoder
