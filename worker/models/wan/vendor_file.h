// Wan's own files, Wan2.1_VAE.pth and Wan2.2_VAE.pth. They come without a config, and name their
// tensors differently from diffusers.
#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "worker/models/video_autoencoder.h"
#include "worker/models/wan/vae_config.h"

namespace vtrain::models::wan {

// Gives tensors that have Wan's names those of diffusers, and leaves the others as they are.
NamedTensors FromVendorNames(const NamedTensors& tensors, const VaeConfig& config);

// The config that such tensors imply, under whatever prefix. Nothing for any other tensors.
std::optional<nlohmann::json> ConfigOfVendorTensors(const NamedTensors& tensors);
// The same for a file that is not at hand, if it has a published file's name.
std::optional<nlohmann::json> ConfigOfVendorFile(const std::string& file_name);

// Wan keeps the latent statistics in its code. A config of a published shape that has none gets
// them.
void AddPublishedStatistics(nlohmann::json& config);

}  // namespace vtrain::models::wan
