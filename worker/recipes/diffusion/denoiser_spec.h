// From a spec's `denoiser` to a model, and from its weights to files.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include <absl/status/statusor.h>

#include "common/file_system.h"
#include "vtrain/v1/diffusion.pb.h"
#include "worker/checkpoint/tensor_match.h"
#include "worker/engine/recipe.h"
#include "worker/lora/lora.h"
#include "worker/models/denoiser.h"
#include "worker/recipes/diffusion/denoising.h"

namespace vtrain::recipes::diffusion {

class SpecifiedDenoiser {
 public:
  // Fills in the spec, which the job has under `key`. `stand_in` is as for ResolveConfig.
  static absl::StatusOr<SpecifiedDenoiser> Create(v1::Model& spec, const v1::Model* resumed,
                                                  const std::string& key,
                                                  const std::string& stand_in = "");

  models::Denoiser& model() const { return *model_; }
  // `name` starts the names of its files.
  absl::Status AddLora(const v1::Lora& options, std::string name);

  // The model's own tensors, without a LoRA's.
  absl::StatusOr<engine::NamedTensors> Read(const engine::Cancelled& cancelled) const;
  absl::Status Write(FileSystem& files, const std::filesystem::path& folder,
                     const engine::ExportInputs& inputs) const;

 private:
  absl::Status WriteLora(FileSystem& files, const std::filesystem::path& folder,
                         const std::string& format, const engine::ExportInputs& inputs) const;
  nlohmann::json PublishedConfig() const;

  v1::Model spec_;
  std::string key_;
  std::unique_ptr<models::Denoiser> model_;
  checkpoint::NamedShapes own_shapes_;
  std::optional<lora::Adapters> adapters_;
  std::set<std::string> lora_formats_;
  std::string lora_name_;
};

}  // namespace vtrain::recipes::diffusion
