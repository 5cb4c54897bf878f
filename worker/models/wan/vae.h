#pragma once

#include <memory>

#include <nlohmann/json.hpp>

#include "worker/models/video_autoencoder.h"

namespace vtrain::models::wan {

// The Wan 2.1 or 2.2 VAE, with the config keys and tensor names of diffusers' AutoencoderKLWan.
std::unique_ptr<VideoAutoencoder> CreateVae(const nlohmann::json& config);

}  // namespace vtrain::models::wan
