#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

namespace vtrain::worker {

struct ExportRequest {
  std::string checkpoint;  // Or a run, for its newest.
  std::string folder;      // Must not exist.
  std::string weights;     // "live", "ema", or "" for what the run's spec says.
  // These two take the place of that spec's.
  std::optional<int> latent_clips;
  std::vector<std::string> lora_formats;
};

// The folder appears whole or not at all.
absl::Status Export(const ExportRequest& request);

}  // namespace vtrain::worker
