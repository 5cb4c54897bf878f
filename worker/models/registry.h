// The architectures that a job spec can name. Unknown names throw std::invalid_argument.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "worker/models/denoiser.h"
#include "worker/models/video_autoencoder.h"

namespace vtrain::models {

struct AutoencoderArchitecture {
  std::string name;
  std::string diffusers_class;
  // Throws std::invalid_argument with a message that starts with the key at fault.
  std::unique_ptr<VideoAutoencoder> (*create)(const nlohmann::json& config);
  // What its makers' own config.json calls it, if that differs.
  std::optional<std::string> original_class;
};

const AutoencoderArchitecture& AutoencoderNamed(std::string_view name);
const AutoencoderArchitecture& AutoencoderOfClass(std::string_view diffusers_class);

struct DenoiserArchitecture {
  std::string name;
  std::string diffusers_class;
  std::unique_ptr<Denoiser> (*create)(const nlohmann::json& config);
  std::optional<std::string> original_class;
};

const DenoiserArchitecture& DenoiserNamed(std::string_view name);
const DenoiserArchitecture& DenoiserOfClass(std::string_view diffusers_class);

}  // namespace vtrain::models
