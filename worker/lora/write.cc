#include <algorithm>
#include <map>
#include <set>

#include "common/status.h"
#include "worker/lora/lora.h"

namespace vtrain::lora {
namespace {

using checkpoint::NamedTensors;
using Namer = std::function<std::string(const std::string&)>;

constexpr const char* kDown = ".lora_A.weight";
constexpr const char* kUp = ".lora_B.weight";

struct Factors {
  at::Tensor down;  // A: fp32 [rank, in]
  at::Tensor up;    // B: fp32 [out, rank]
};

absl::StatusOr<std::map<std::string, Factors>> ByLayer(const Adapters& adapters,
                                                       const NamedTensors& trained) {
  std::map<std::string, Factors> factors;
  for (const std::string& layer : adapters.layers) {
    const auto down = trained.find(layer + kDown), up = trained.find(layer + kUp);
    if (down == trained.end() || up == trained.end() || down->second.size(0) != adapters.rank) {
      return Invalid("the trained weights have no adapter of rank ", adapters.rank, " for ", layer);
    }
    factors[layer] = {down->second.to(at::kFloat), up->second.to(at::kFloat)};
  }
  return factors;
}

std::string Parent(const std::string& layer) { return layer.substr(0, layer.rfind('.')); }

// The layers that diffusers' loader must find, if only with adapters of zeros.
std::set<std::string> Required(const Adapters& adapters, Dialect dialect,
                               const Namer& original_name) {
  // It takes a file for image-to-video only if that has both `k_img` and `v_img`. Given one alone,
  // it fails, or puts zeros in its place.
  const auto reads_image = [&](const std::string& layer) {
    return original_name(layer).ends_with("_img");
  };
  std::set<std::string> with_image, required;
  bool any_in_block = false;
  for (const std::string& layer : adapters.layers) {
    if (reads_image(layer)) with_image.insert(Parent(layer));
    any_in_block |= adapters.block_layers.contains(layer);
  }
  for (const auto& [layer, shape] : adapters.block_layers) {
    // Its converter of kohya's files wants every layer of every block.
    const bool wanted = dialect == Dialect::kKohya
                            ? !with_image.empty() || !reads_image(layer)
                            : with_image.contains(Parent(layer)) && reads_image(layer);
    if (wanted) required.insert(layer);
  }
  // That of ComfyUI's wants at least one block.
  if (dialect == Dialect::kComfyUi && !any_in_block && !adapters.block_layers.empty()) {
    required.insert(adapters.block_layers.begin()->first);
  }
  return required;
}

}  // namespace

absl::Status Write(FileSystem& files, const std::filesystem::path& file, const Adapters& adapters,
                   const NamedTensors& trained, Dialect dialect, const Namer& original_name) {
  VT_ASSIGN_OR_RETURN(auto factors, ByLayer(adapters, trained));
  const auto options = at::device(at::kCPU).dtype(at::kFloat);
  for (const std::string& layer : Required(adapters, dialect, original_name)) {
    if (factors.contains(layer)) continue;
    const std::vector<int64_t>& shape = adapters.block_layers.at(layer);
    factors[layer] = {at::zeros({adapters.rank, shape[1]}, options),
                      at::zeros({shape[0], adapters.rank}, options)};
  }
  NamedTensors tensors;
  for (const auto& [layer, pair] : factors) {
    if (dialect == Dialect::kKohya) {
      std::string name = "lora_unet_" + original_name(layer);
      std::ranges::replace(name, '.', '_');
      tensors[name + ".lora_down.weight"] = pair.down;
      tensors[name + ".lora_up.weight"] = pair.up;
      tensors[name + ".alpha"] = at::full({}, adapters.alpha, options);
      continue;
    }
    // Without an `alpha`, every loader scales by 1.
    const std::string name = dialect == Dialect::kComfyUi
                                 ? "diffusion_model." + original_name(layer)
                                 : "transformer." + layer;
    tensors[name + kDown] = pair.down;
    tensors[name + kUp] = pair.up * adapters.scale();
  }
  VT_ASSIGN_OR_RETURN(const auto opened, files.Open(file, FileSystem::Mode::kReplace));
  return checkpoint::WriteSafetensors(tensors, *opened);
}

absl::Status WritePeft(FileSystem& files, const std::filesystem::path& folder,
                       const Adapters& adapters, const NamedTensors& trained) {
  VT_ASSIGN_OR_RETURN(const auto factors, ByLayer(adapters, trained));
  NamedTensors tensors;
  for (const auto& [layer, pair] : factors) {
    const std::string name = "base_model.model." + layer;
    tensors[name + kDown] = pair.down;
    tensors[name + kUp] = pair.up;
  }
  const nlohmann::json config{{"peft_type", "LORA"},
                              {"r", adapters.rank},
                              {"lora_alpha", adapters.alpha},
                              {"target_modules", adapters.layers}};
  VT_RETURN_IF_ERROR(files.WriteFile(folder / "adapter_config.json", config.dump(2) + "\n"));
  VT_ASSIGN_OR_RETURN(const auto opened,
                      files.Open(folder / "adapter_model.safetensors", FileSystem::Mode::kReplace));
  return checkpoint::WriteSafetensors(tensors, *opened);
}

absl::StatusOr<checkpoint::LazyTensors> Merged(const Adapters& adapters, const NamedTensors& base,
                                               const NamedTensors& trained) {
  VT_ASSIGN_OR_RETURN(const auto factors, ByLayer(adapters, trained));
  for (const auto& [layer, pair] : factors) {
    const auto weight = base.find(layer + ".weight");
    if (weight == base.end() ||
        !weight->second.sizes().equals({pair.up.size(0), pair.down.size(1)})) {
      return Invalid("the base model has no ", layer, ".weight that fits its adapter");
    }
  }
  const auto merge = [factors, base, scale = adapters.scale()](const std::string& name) {
    const auto pair = name.ends_with(".weight") ? factors.find(Parent(name)) : factors.end();
    if (pair == factors.end()) return base.at(name);
    return at::addmm(base.at(name).to(at::kFloat), pair->second.up, pair->second.down, 1, scale);
  };
  return checkpoint::LazyTensors{base, merge};
}

absl::Status WriteMerged(FileSystem& files, const std::filesystem::path& folder,
                         const nlohmann::json& config, const Adapters& adapters,
                         const NamedTensors& base, const NamedTensors& trained) {
  VT_ASSIGN_OR_RETURN(const checkpoint::LazyTensors merged, Merged(adapters, base, trained));
  VT_RETURN_IF_ERROR(files.EnsureFolder(folder));
  VT_RETURN_IF_ERROR(checkpoint::WritePretrainedLazily(files, folder, config, merged));
  return files.SyncFolder(folder);
}

}  // namespace vtrain::lora
