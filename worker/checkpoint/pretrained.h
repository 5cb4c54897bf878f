// Model folders as diffusers reads and writes them: config.json beside safetensors.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include <absl/status/statusor.h>
#include <nlohmann/json.hpp>

#include "common/file_system.h"
#include "worker/checkpoint/safetensors.h"

namespace vtrain::checkpoint {

// `source` is a folder or an hf:// name.
absl::StatusOr<nlohmann::json> ReadPretrainedConfig(const std::string& source);
absl::StatusOr<NamedTensors> ReadPretrainedWeights(const std::string& source,
                                                   const std::function<bool()>& cancelled);

absl::Status WritePretrained(FileSystem& files, const std::filesystem::path& folder,
                             const nlohmann::json& config, const NamedTensors& weights);

}  // namespace vtrain::checkpoint
