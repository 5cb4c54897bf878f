// Model folders as diffusers reads and writes them: config.json beside the weights.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include <absl/status/statusor.h>
#include <nlohmann/json.hpp>

#include "common/file_system.h"
#include "worker/checkpoint/safetensors.h"

namespace vtrain::checkpoint {

bool HasWeightsExtension(const std::filesystem::path& path);

// A path or an hf:// name. On the hub, a file is told from a folder by its extension.
struct SourceName {
  static SourceName Parse(const std::string& source);

  std::string folder;
  std::string file;  // Empty if the source is the folder.
};

// The local path of a file in a folder here or on the hub, or NOT_FOUND.
absl::StatusOr<std::filesystem::path> Locate(const std::string& folder, const std::string& name,
                                             const std::function<bool()>& cancelled);

absl::StatusOr<nlohmann::json> ReadJsonObject(const std::filesystem::path& path);

// The config.json in the folder that `source` names, or beside the file; or NOT_FOUND.
absl::StatusOr<nlohmann::json> ReadPretrainedConfig(const std::string& source);

absl::Status WritePretrained(FileSystem& files, const std::filesystem::path& folder,
                             const nlohmann::json& config, const NamedTensors& weights);

}  // namespace vtrain::checkpoint
