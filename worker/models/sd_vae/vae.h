#pragma once

#include <memory>

#include <nlohmann/json.hpp>

#include "worker/models/video_autoencoder.h"

namespace vtrain::models::sd_vae {

// Stable Diffusion's VAE, which is diffusers' AutoencoderKL. It takes each frame by itself.
std::unique_ptr<VideoAutoencoder> CreateVae(const nlohmann::json& config);

}  // namespace vtrain::models::sd_vae
