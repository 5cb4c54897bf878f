#pragma once

#include <memory>

#include <nlohmann/json.hpp>

#include "worker/models/video_autoencoder.h"

namespace vtrain::models::hunyuan {

// The HunyuanVideo VAE, with the config keys and tensor names of diffusers and of Tencent.
std::unique_ptr<VideoAutoencoder> CreateVae(const nlohmann::json& config);

}  // namespace vtrain::models::hunyuan
