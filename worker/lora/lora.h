// Low-rank adapters on a model's linear layers, and the files in which other programs take them.
// docs/lora.md describes the dialects.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <nlohmann/json.hpp>

#include "common/file_system.h"
#include "worker/checkpoint/lazy_tensors.h"
#include "worker/checkpoint/tensor_match.h"
#include "worker/nn/module.h"

namespace vtrain::lora {

// Each of the layers gains `alpha / rank * B A`.
struct Adapters {
  std::vector<std::string> layers;
  int64_t rank;
  double alpha;
  // [out, in] of every linear layer in the model's blocks, adapted or not.
  checkpoint::NamedShapes block_layers;

  double scale() const { return alpha / static_cast<double>(rank); }
};

// Fixes all the model's own parameters, and adds adapters to the linear layers that match; without
// patterns, to all those in blocks. On an error the model is unchanged.
absl::StatusOr<Adapters> Attach(nn::Module& model, const std::vector<std::string>& patterns,
                                int64_t rank, double alpha);

enum class Dialect { kComfyUi, kDiffusers, kKohya };

// `trained` holds the adapters' parameters, by the model's names. `original_name` says what the
// model's makers call a layer.
absl::Status Write(FileSystem& files, const std::filesystem::path& file, const Adapters& adapters,
                   const checkpoint::NamedTensors& trained, Dialect dialect,
                   const std::function<std::string(const std::string&)>& original_name);

// The two files of PEFT's `save_pretrained`, in a folder that exists. They fit any PyTorch model
// whose layers have these names. `trained` may hold other tensors too.
absl::Status WritePeft(FileSystem& files, const std::filesystem::path& folder,
                       const Adapters& adapters, const checkpoint::NamedTensors& trained);

// `base` with the adapters added in fp32. Tensors are stored in their own types.
absl::StatusOr<checkpoint::LazyTensors> Merged(const Adapters& adapters,
                                               const checkpoint::NamedTensors& base,
                                               const checkpoint::NamedTensors& trained);

// That as a diffusers model folder, made if need be.
absl::Status WriteMerged(FileSystem& files, const std::filesystem::path& folder,
                         const nlohmann::json& config, const Adapters& adapters,
                         const checkpoint::NamedTensors& base,
                         const checkpoint::NamedTensors& trained);

}  // namespace vtrain::lora
