#include "worker/recipes/autoencoder/model_spec.h"

#include <stdexcept>

#include <google/protobuf/json/json.h>

#include "common/rpc.h"
#include "common/status.h"
#include "worker/checkpoint/hub.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/models/registry.h"
#include "worker/models/wan/vendor_file.h"
#include "worker/recipes/autoencoder/model_entry.h"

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

constexpr const char* kFromKey = "autoencoder.model.from";
constexpr const char* kWan = "wan";

absl::Status SetArchitecture(v1::Model& spec, const std::string& name) {
  if (!spec.architecture().empty() && spec.architecture() != name) {
    return Invalid("autoencoder.model.architecture: 'from' holds a ", name, " model");
  }
  spec.set_architecture(name);
  return absl::OkStatus();
}

// What stands in for a config.json. Nothing is downloaded for it, as jobs are checked on
// submission.
absl::StatusOr<json> ConfigOfBareWeights(v1::Model& spec, const std::string& absence) {
  std::optional<json> config;
  if (checkpoint::IsHubName(spec.from())) {
    config = models::wan::ConfigOfVendorFile(checkpoint::SourceName::Parse(spec.from()).file);
  } else {
    const auto read = checkpoint::ReadWeights(spec.from(), [] { return false; });
    if (absl::IsNotFound(read.status())) return Invalid(kFromKey, ": ", absence, ", nor weights");
    VT_ASSIGN_OR_RETURN(const auto tensors, About(kFromKey, read));
    VT_ASSIGN_OR_RETURN(const auto entry, About("autoencoder.model.entry",
                                                checkpoint::SelectEntry(tensors, spec.entry())));
    config = models::wan::ConfigOfVendorTensors(entry);
  }
  if (config) VT_RETURN_IF_ERROR(SetArchitecture(spec, kWan));
  if (spec.architecture().empty())
    return Invalid(kFromKey, ": ", absence, "; set architecture and config");
  return config.value_or(json::object());
}

// The config that the spec's own keys are laid over.
struct Base {
  json config = json::object();
  bool of_bare_weights = false;
};

// Sets the architecture if `from` tells it.
absl::StatusOr<Base> BaseConfig(v1::Model& spec, const v1::Model* resumed) {
  if (spec.from().empty()) return Base();
  if (resumed != nullptr && resumed->from() == spec.from()) {
    if (spec.architecture().empty()) spec.set_architecture(resumed->architecture());
    return Base{json::parse(ToJson(resumed->config()))};
  }
  const auto bare = [&](std::string_view absence) -> absl::StatusOr<Base> {
    VT_ASSIGN_OR_RETURN(json config, ConfigOfBareWeights(spec, std::string(absence)));
    return Base{std::move(config), true};
  };
  const absl::StatusOr<json> config = checkpoint::ReadPretrainedConfig(spec.from());
  if (absl::IsNotFound(config.status())) return bare(config.status().message());
  VT_RETURN_IF_ERROR(About(kFromKey, config.status()));
  const auto class_name = config->find("_class_name");
  if (class_name == config->end() || !class_name->is_string()) {
    if (!spec.architecture().empty()) return Base{*config};
    return Invalid(kFromKey, ": its config.json has no _class_name; set architecture");
  }
  const absl::StatusOr<std::string> name =
      Catching("", [&] { return models::AutoencoderOfClass(class_name->get<std::string>()).name; });
  // Wan publishes its autoencoder's file beside its transformer's config.
  if (!name.ok() && !checkpoint::SourceName::Parse(spec.from()).file.empty()) {
    return bare(absl::StrCat("in the config.json beside it, ", name.status().message()));
  }
  VT_RETURN_IF_ERROR(About(kFromKey, name.status()));
  VT_RETURN_IF_ERROR(SetArchitecture(spec, *name));
  return Base{*config};
}

}  // namespace

absl::StatusOr<std::unique_ptr<models::VideoAutoencoder>> BuildModel(v1::Model& spec,
                                                                     const v1::Model* resumed) {
  VT_ASSIGN_OR_RETURN(Base base, BaseConfig(spec, resumed));
  json& config = base.config;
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
  VT_ASSIGN_OR_RETURN(auto model, Catching("autoencoder.model.config.", [&] {
                        if (base.of_bare_weights && spec.architecture() == kWan)
                          models::wan::AddPublishedStatistics(config);
                        return create(config);
                      }));
  spec.clear_config();
  VT_RETURN_IF_ERROR(
      google::protobuf::json::JsonStringToMessage(model->Config().dump(), spec.mutable_config()));
  return model;
}

absl::StatusOr<checkpoint::NamedTensors> ReadModelWeights(const v1::Model& spec,
                                                          const models::VideoAutoencoder& model,
                                                          const checkpoint::NamedShapes& shapes,
                                                          const std::function<bool()>& cancelled) {
  VT_ASSIGN_OR_RETURN(const auto all,
                      About(kFromKey, checkpoint::ReadWeights(spec.from(), cancelled)));
  VT_ASSIGN_OR_RETURN(const auto entry,
                      About("autoencoder.model.entry",
                            spec.entry().empty() ? FindEntry(all, model, shapes)
                                                 : checkpoint::SelectEntry(all, spec.entry())));
  VT_ASSIGN_OR_RETURN(const auto weights,
                      Catching("autoencoder.model.from: ", [&] { return model.Import(entry); }));
  const auto& may_lack = spec.allow_missing();
  VT_RETURN_IF_ERROR(
      About(kFromKey, checkpoint::CheckMatch(weights, shapes, {may_lack.begin(), may_lack.end()})));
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
