// Files from the Hugging Face Hub, kept in the cache that its Python library uses. It honours
// HF_ENDPOINT, HF_TOKEN, HF_HOME, HF_HUB_CACHE and HF_HUB_OFFLINE, and a saved login.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "worker/checkpoint/download_progress.h"

namespace vtrain::checkpoint {

// The folder that downloads go to.
std::filesystem::path HubCache();

bool HubIsOffline();

inline bool IsHubName(const std::string& source) { return source.starts_with("hf://"); }

// `source` is hf://owner/repo[@revision][/subfolder]. A file that the repository lacks is
// NOT_FOUND. A broken download resumes; with no network, a cached file is used. Of the processes
// that share a cache, one downloads and the others wait. Both count as progress.
absl::StatusOr<std::filesystem::path> FetchFromHub(const std::string& source,
                                                   const std::string& file,
                                                   const std::function<bool()>& cancelled);

// What an earlier FetchFromHub left, without asking the hub.
std::optional<std::filesystem::path> FindInHubCache(const std::string& source,
                                                    const std::string& file);

}  // namespace vtrain::checkpoint
