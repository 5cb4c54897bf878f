#include "worker/recipes/show_how_to/export.h"

#include "common/cancellation.h"
#include "worker/checkpoint/prefixes.h"
#include "worker/checkpoint/torch_writer.h"
#include "worker/models/clip/open_clip.h"
#include "worker/models/sd_vae/names.h"
#include "worker/recipes/show_how_to/checkpoint_file.h"

namespace vtrain::recipes::show_how_to {
namespace {

using checkpoint::PutUnder;
using engine::NamedTensors;

NamedTensors AsOpenClip(const char* tower, const NamedTensors& own) {
  NamedTensors named;
  PutUnder(named, tower, own);
  return models::clip::ToOpenClip(std::move(named));
}

// The file that the job started from also has the layers of CLIP that never run.
absl::StatusOr<NamedTensors> Frozen(const v1::Diffusion& options, const Networks& networks) {
  NamedTensors all;
  if (!options.from().empty()) {
    VT_ASSIGN_OR_RETURN(all, ReadWhole(options.from(), Never));
  }
  VT_ASSIGN_OR_RETURN(const NamedTensors vae, networks.latents->Read(Never));
  VT_ASSIGN_OR_RETURN(const NamedTensors text, networks.steps->Read(Never));
  VT_ASSIGN_OR_RETURN(const NamedTensors image, networks.scene->ReadClip(Never));
  VT_ASSIGN_OR_RETURN(const NamedTensors resampler, networks.scene->ReadResampler(Never));
  const auto config = models::sd_vae::VaeConfig::FromJson(networks.latents->model().Config());
  PutUnder(all, kVaePrefix, models::sd_vae::ToLdmNames(config, vae));
  PutUnder(all, kTextPrefix, AsOpenClip("text_model.", text));
  PutUnder(all, kImagePrefix, AsOpenClip("vision_model.", image));
  PutUnder(all, kResamplerPrefix, resampler);
  checkpoint::TakeUnder(all, kUnetPrefix);
  return all;
}

}  // namespace

absl::Status WriteCheckpoint(FileSystem& files, const std::filesystem::path& folder,
                             const v1::Diffusion& options, const Networks& networks,
                             const checkpoint::LazyTensors& unet,
                             const engine::ExportInputs& inputs) {
  const absl::StatusOr<NamedTensors> frozen = Frozen(options, networks);
  if (!frozen.ok()) {
    inputs.notice(absl::StrCat("the UNet is written without the frozen networks: ",
                               frozen.status().message()));
  }
  NamedTensors rest = frozen.value_or(NamedTensors());
  PutUnder(rest, "", ScheduleTables(options.ddpm()));
  checkpoint::LazyTensors prefixed{.make = [&](const std::string& name) {
    return unet.make(name.substr(std::string_view(kUnetPrefix).size()));
  }};
  PutUnder(prefixed.like, kUnetPrefix, unet.like);
  VT_ASSIGN_OR_RETURN(const auto file,
                      files.Open(folder / "showhowto.pt", FileSystem::Mode::kReplace));
  return checkpoint::WriteTorchFile(checkpoint::Joined(prefixed, rest), *file);
}

}  // namespace vtrain::recipes::show_how_to
