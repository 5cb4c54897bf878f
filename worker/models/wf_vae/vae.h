#pragma once

#include <memory>

#include <nlohmann/json.hpp>

#include "worker/models/video_autoencoder.h"

namespace vtrain::models::wf_vae {

// WF-VAE, with the config keys and tensor names of its own repository and of MindSpeed-MM.
std::unique_ptr<VideoAutoencoder> CreateVae(const nlohmann::json& config);

}  // namespace vtrain::models::wf_vae
