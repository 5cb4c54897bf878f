#include "worker/recipes/diffusion/unet_lora.h"

#include <algorithm>
#include <string>
#include <vector>

#include "common/status.h"
#include "worker/recipes/diffusion/denoising.h"

namespace vtrain::recipes::diffusion {

absl::StatusOr<std::optional<lora::Adapters>> AttachLora(nn::Module& model,
                                                         const v1::Diffusion& options) {
  if (!options.has_lora()) return std::nullopt;
  const v1::Lora& wanted = options.lora();
  const std::vector<std::string> patterns(wanted.layers().begin(), wanted.layers().end());
  VT_ASSIGN_OR_RETURN(
      const lora::Adapters adapters,
      About("diffusion.lora.layers", lora::Attach(model, patterns, wanted.rank(), wanted.alpha())));
  return adapters;
}

absl::Status ExportUnet(FileSystem& files, const std::filesystem::path& folder,
                        const v1::Diffusion& options, const std::optional<lora::Adapters>& adapters,
                        const engine::ExportInputs& inputs, const WriteWhole& write_whole) {
  const engine::NamedTensors& trained = inputs.weights.at(kPart);
  if (!adapters) {
    return write_whole(folder,
                       {trained, [&](const std::string& name) { return trained.at(name); }});
  }
  const auto& formats = options.lora().formats();
  if (formats.empty() || std::ranges::count(formats, "peft") > 0) {
    VT_RETURN_IF_ERROR(lora::WritePeft(files, folder, *adapters, trained));
  }
  if (std::ranges::count(formats, "merged") == 0) return absl::OkStatus();
  VT_ASSIGN_OR_RETURN(const engine::NamedTensors base, inputs.read_fixed());
  VT_ASSIGN_OR_RETURN(const checkpoint::LazyTensors merged, lora::Merged(*adapters, base, trained));
  VT_RETURN_IF_ERROR(files.EnsureFolder(folder / "merged"));
  VT_RETURN_IF_ERROR(write_whole(folder / "merged", merged));
  return files.SyncFolder(folder / "merged");
}

}  // namespace vtrain::recipes::diffusion
