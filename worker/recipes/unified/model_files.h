#pragma once

#include <filesystem>
#include <string>

#include <nlohmann/json.hpp>

#include "common/file_system.h"
#include "common/status.h"
#include "worker/checkpoint/safetensors.h"

namespace vtrain::recipes::unified {

// A config and weights, under the names that Lance looks for.
inline absl::Status WriteModel(FileSystem& files, const std::filesystem::path& config_file,
                               const nlohmann::json& config,
                               const std::filesystem::path& weights_file,
                               const checkpoint::NamedTensors& weights) {
  VT_RETURN_IF_ERROR(files.EnsureFolder(config_file.parent_path()));
  VT_RETURN_IF_ERROR(files.WriteFile(config_file, config.dump(2) + "\n"));
  VT_ASSIGN_OR_RETURN(const auto file, files.Open(weights_file, FileSystem::Mode::kReplace));
  VT_RETURN_IF_ERROR(checkpoint::WriteSafetensors(weights, *file));
  return files.SyncFolder(config_file.parent_path());
}

}  // namespace vtrain::recipes::unified
