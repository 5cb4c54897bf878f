// A UNet is trained whole or through a LoRA, and its makers' code loads only whole checkpoints.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include <absl/status/statusor.h>

#include "common/file_system.h"
#include "vtrain/v1/diffusion.pb.h"
#include "worker/checkpoint/lazy_tensors.h"
#include "worker/engine/recipe.h"
#include "worker/lora/lora.h"

namespace vtrain::recipes::diffusion {

// Nothing, unless the options have a LoRA. Take the model's own shapes before.
absl::StatusOr<std::optional<lora::Adapters>> AttachLora(nn::Module& model,
                                                         const v1::Diffusion& options);

// Writes a checkpoint into a folder that exists, from all the model's own tensors.
using WriteWhole = std::function<absl::Status(const std::filesystem::path& folder,
                                              const checkpoint::LazyTensors& weights)>;

// The whole model, or else the LoRA in each of its formats: PEFT's files, which are the default,
// and the whole model with the LoRA added, under `merged`.
absl::Status ExportUnet(FileSystem& files, const std::filesystem::path& folder,
                        const v1::Diffusion& options, const std::optional<lora::Adapters>& adapters,
                        const engine::ExportInputs& inputs, const WriteWhole& write_whole);

}  // namespace vtrain::recipes::diffusion
