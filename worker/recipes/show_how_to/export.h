#pragma once

#include <filesystem>

#include "worker/checkpoint/lazy_tensors.h"
#include "worker/recipes/show_how_to/networks.h"

namespace vtrain::recipes::show_how_to {

// Writes `showhowto.pt`, which the script loads: the UNet, the frozen networks and the schedule.
absl::Status WriteCheckpoint(FileSystem& files, const std::filesystem::path& folder,
                             const v1::Diffusion& options, const Networks& networks,
                             const checkpoint::LazyTensors& unet,
                             const engine::ExportInputs& inputs);

}  // namespace vtrain::recipes::show_how_to
