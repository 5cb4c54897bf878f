#include "worker/recipes/diffusion/denoiser_spec.h"

#include "worker/checkpoint/pretrained.h"
#include "worker/models/registry.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes::diffusion {
namespace {

std::string Recognise(const nlohmann::json& config) {
  const std::string name = TextOf(config, "_class_name");
  return name.empty() ? "" : models::DenoiserOfClass(name).name;
}

}  // namespace

absl::StatusOr<SpecifiedDenoiser> SpecifiedDenoiser::Create(v1::Model& spec,
                                                            const v1::Model* resumed,
                                                            const std::string& key,
                                                            const std::string& stand_in) {
  VT_ASSIGN_OR_RETURN(const nlohmann::json config,
                      ResolveConfig(spec, resumed, key, Recognise, stand_in));
  VT_ASSIGN_OR_RETURN(const auto create, Catching(key + ".architecture: ", [&] {
                        return models::DenoiserNamed(spec.architecture()).create;
                      }));
  SpecifiedDenoiser denoiser;
  VT_ASSIGN_OR_RETURN(denoiser.model_, Catching(key + ".config.", [&] { return create(config); }));
  VT_RETURN_IF_ERROR(KeepConfig(spec, denoiser.model_->Config()));
  denoiser.spec_ = spec;
  denoiser.key_ = key;
  denoiser.own_shapes_ = engine::ShapesOf(*denoiser.model_);
  return denoiser;
}

absl::Status SpecifiedDenoiser::AddLora(const v1::Lora& options, std::string name) {
  lora_name_ = std::move(name);
  const std::vector<std::string> patterns(options.layers().begin(), options.layers().end());
  VT_ASSIGN_OR_RETURN(adapters_,
                      About("diffusion.lora.layers",
                            lora::Attach(*model_, patterns, options.rank(), options.alpha())));
  lora_formats_ = {options.formats().begin(), options.formats().end()};
  if (lora_formats_.empty()) lora_formats_.insert("comfyui");
  return absl::OkStatus();
}

absl::StatusOr<engine::NamedTensors> SpecifiedDenoiser::Read(
    const engine::Cancelled& cancelled) const {
  return ReadChecked(spec_, key_, std::bind_front(&models::Denoiser::Import, model_.get()),
                     own_shapes_, cancelled);
}

nlohmann::json SpecifiedDenoiser::PublishedConfig() const {
  nlohmann::json config = model_->Config();
  config["_class_name"] = models::DenoiserNamed(spec_.architecture()).diffusers_class;
  return config;
}

absl::Status SpecifiedDenoiser::Write(FileSystem& files, const std::filesystem::path& folder,
                                      const engine::ExportInputs& inputs) const {
  if (!adapters_)
    return checkpoint::WritePretrained(files, folder, PublishedConfig(), inputs.weights.at(kPart));
  for (const std::string& format : lora_formats_)
    VT_RETURN_IF_ERROR(WriteLora(files, folder, format, inputs));
  return absl::OkStatus();
}

absl::Status SpecifiedDenoiser::WriteLora(FileSystem& files, const std::filesystem::path& folder,
                                          const std::string& format,
                                          const engine::ExportInputs& inputs) const {
  if (format == "merged") {
    VT_ASSIGN_OR_RETURN(const engine::NamedTensors base, inputs.read_fixed());
    return lora::WriteMerged(files, folder / format, PublishedConfig(), *adapters_, base,
                             inputs.weights.at(kPart));
  }
  lora::Dialect dialect = format == "kohya" ? lora::Dialect::kKohya : lora::Dialect::kDiffusers;
  if (format == "comfyui") dialect = lora::Dialect::kComfyUi;
  const std::string name = format == "comfyui" ? lora_name_ : lora_name_ + "-" + format;
  return lora::Write(files, folder / (name + ".safetensors"), *adapters_, inputs.weights.at(kPart),
                     dialect, std::bind_front(&models::Denoiser::OriginalName, model_.get()));
}

}  // namespace vtrain::recipes::diffusion
