// The denoiser of Wan 2.1 and 2.2: diffusers' WanTransformer3DModel.
#pragma once

#include <memory>

#include <nlohmann/json.hpp>

#include "worker/models/denoiser.h"

namespace vtrain::models::wan {

std::unique_ptr<Denoiser> CreateTransformer(const nlohmann::json& config);

}  // namespace vtrain::models::wan
