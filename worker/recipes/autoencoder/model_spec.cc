#include "worker/recipes/autoencoder/model_spec.h"

#include <stdexcept>

#include <google/protobuf/json/json.h>

#include "common/rpc.h"
#include "common/status.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/dataset/plan/planner.h"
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

// `value` must be `first` plus a multiple of `period`.
absl::Status CheckSize(std::string_view key, int64_t value, int64_t first, int64_t period) {
  if (value >= first && (value - first) % period == 0) return absl::OkStatus();
  const int64_t below = first + (value - first) / period * period;
  return Invalid(key, ": the model cannot take ", value, "; it needs ",
                 first == period ? "" : "1 more than ", "a multiple of ", period, ", such as ",
                 value < first ? absl::StrCat(first) : absl::StrCat(below, " or ", below + period));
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

absl::Status CheckShapes(const v1::JobSpec& spec,
                         models::VideoAutoencoder::Compression compression) {
  const auto check = [&](const std::string& prefix, int64_t frames, media::FrameSize size) {
    VT_RETURN_IF_ERROR(CheckSize(prefix + "frames", frames, 1, compression.time));
    VT_RETURN_IF_ERROR(
        CheckSize(prefix + "height", size.height, compression.space, compression.space));
    return CheckSize(prefix + "width", size.width, compression.space, compression.space);
  };
  const v1::Data& data = spec.data();
  if (const v1::Clip& clip = data.clip(); clip.has_frames()) {
    VT_RETURN_IF_ERROR(check("data.clip.", clip.frames(), {clip.height(), clip.width()}));
  }
  VT_ASSIGN_OR_RETURN(const auto shapes, dataset::BatchShapes(spec));
  for (const dataset::BatchShape& shape : shapes) {
    const std::string prefix = data.has_bucket_config() ? "data.bucket_config: " + shape.name + ": "
                                                        : "data.length_step: ";
    VT_RETURN_IF_ERROR(check(prefix, shape.frames, shape.size));
  }
  return absl::OkStatus();
}

}  // namespace vtrain::recipes::autoencoder
