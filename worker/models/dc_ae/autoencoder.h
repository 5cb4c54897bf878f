#pragma once

#include <memory>

#include <nlohmann/json.hpp>

#include "worker/models/video_autoencoder.h"

namespace vtrain::models::dc_ae {

// Video DC-AE, with Open-Sora's tensor names. It is neither variational nor causal.
std::unique_ptr<VideoAutoencoder> CreateAutoencoder(const nlohmann::json& config);

}  // namespace vtrain::models::dc_ae
