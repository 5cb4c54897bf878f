#include "worker/recipes/autoencoder/model_spec.h"

#include "common/cancellation.h"
#include "common/status.h"
#include "worker/checkpoint/hub.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/models/registry.h"
#include "worker/models/wan/vendor_file.h"
#include "worker/recipes/autoencoder/model_entry.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes::autoencoder {
namespace {

using nlohmann::json;

constexpr const char* kWan = "wan";

// What stands in for a config.json. Nothing is downloaded for it, as jobs are checked on
// submission.
absl::StatusOr<json> ConfigOfBareWeights(v1::Model& spec, const std::string& key,
                                         const std::string& absence) {
  std::optional<json> config;
  if (checkpoint::IsHubName(spec.from())) {
    config = models::wan::ConfigOfVendorFile(checkpoint::SourceName::Parse(spec.from()).file);
  } else {
    const auto read = checkpoint::ReadWeights(spec.from(), Never);
    if (absl::IsNotFound(read.status())) return Invalid(key, ".from: ", absence, ", nor weights");
    VT_ASSIGN_OR_RETURN(const auto tensors, About(key + ".from", read));
    VT_ASSIGN_OR_RETURN(const auto entry,
                        About(key + ".entry", checkpoint::SelectEntry(tensors, spec.entry())));
    config = models::wan::ConfigOfVendorTensors(entry);
  }
  if (config) VT_RETURN_IF_ERROR(SetArchitecture(spec, key, kWan));
  if (spec.architecture().empty())
    return Invalid(key, ".from: ", absence, "; set architecture and config");
  return config.value_or(json::object());
}

// The config that the spec's own keys are laid over.
struct Base {
  json config = json::object();
  bool of_bare_weights = false;
};

// Sets the architecture if `from` tells it.
absl::StatusOr<Base> BaseConfig(v1::Model& spec, const v1::Model* resumed, const std::string& key) {
  if (spec.from().empty()) return Base();
  if (auto config = ResumedConfig(spec, resumed)) return Base{*std::move(config)};
  const auto bare = [&](std::string_view absence) -> absl::StatusOr<Base> {
    VT_ASSIGN_OR_RETURN(json config, ConfigOfBareWeights(spec, key, std::string(absence)));
    return Base{std::move(config), true};
  };
  const absl::StatusOr<json> config = checkpoint::ReadPretrainedConfig(spec.from());
  if (absl::IsNotFound(config.status())) return bare(config.status().message());
  VT_RETURN_IF_ERROR(About(key + ".from", config.status()));
  const auto class_name = config->find("_class_name");
  if (class_name == config->end() || !class_name->is_string()) {
    if (!spec.architecture().empty()) return Base{*config};
    return Invalid(key, ".from: its config.json has no _class_name; set architecture");
  }
  const absl::StatusOr<std::string> name =
      Catching("", [&] { return models::AutoencoderOfClass(class_name->get<std::string>()).name; });
  // Wan publishes its autoencoder's file beside its transformer's config.
  if (!name.ok() && !checkpoint::SourceName::Parse(spec.from()).file.empty()) {
    return bare(absl::StrCat("in the config.json beside it, ", name.status().message()));
  }
  VT_RETURN_IF_ERROR(About(key + ".from", name.status()));
  VT_RETURN_IF_ERROR(SetArchitecture(spec, key, *name));
  return Base{*config};
}

}  // namespace

absl::StatusOr<json> StatedConfig(v1::Model& spec, const v1::Model* resumed,
                                  const std::string& key) {
  VT_ASSIGN_OR_RETURN(const Base base, BaseConfig(spec, resumed, key));
  VT_ASSIGN_OR_RETURN(json config, WithOwnKeys(base.config, spec, key));
  return Catching(key + ".config.", [&] {
    if (base.of_bare_weights && spec.architecture() == kWan)
      models::wan::AddPublishedStatistics(config);
    return config;
  });
}

absl::StatusOr<std::unique_ptr<models::VideoAutoencoder>> BuildModel(v1::Model& spec,
                                                                     const json& config,
                                                                     const std::string& key) {
  VT_ASSIGN_OR_RETURN(const auto create, Catching(key + ".architecture: ", [&] {
                        return models::AutoencoderNamed(spec.architecture()).create;
                      }));
  VT_ASSIGN_OR_RETURN(auto model, Catching(key + ".config.", [&] { return create(config); }));
  VT_RETURN_IF_ERROR(KeepConfig(spec, model->Config()));
  return model;
}

absl::StatusOr<std::unique_ptr<models::VideoAutoencoder>> BuildModel(v1::Model& spec,
                                                                     const v1::Model* resumed) {
  VT_ASSIGN_OR_RETURN(const json config, StatedConfig(spec, resumed, kModelKey));
  return BuildModel(spec, config, kModelKey);
}

absl::StatusOr<checkpoint::NamedTensors> ReadModelWeights(const v1::Model& spec,
                                                          const models::VideoAutoencoder& model,
                                                          const checkpoint::NamedShapes& shapes,
                                                          const std::function<bool()>& cancelled,
                                                          const std::string& key) {
  VT_ASSIGN_OR_RETURN(const auto all,
                      About(key + ".from", checkpoint::ReadWeights(spec.from(), cancelled)));
  VT_ASSIGN_OR_RETURN(
      const auto entry,
      About(key + ".entry", spec.entry().empty() ? FindEntry(all, model, shapes)
                                                 : checkpoint::SelectEntry(all, spec.entry())));
  VT_ASSIGN_OR_RETURN(const auto weights,
                      Catching(key + ".from: ", [&] { return model.Import(entry); }));
  const auto& may_lack = spec.allow_missing();
  VT_RETURN_IF_ERROR(About(
      key + ".from", checkpoint::CheckMatch(weights, shapes, {may_lack.begin(), may_lack.end()})));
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
