#include "worker/recipes/disco/weights.h"

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/strings/match.h>

#include "common/cancellation.h"
#include "worker/checkpoint/hub.h"
#include "worker/checkpoint/prefixes.h"
#include "worker/checkpoint/torch_writer.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/models/sd_vae/names.h"
#include "worker/recipes/diffusion/denoising.h"
#include "worker/recipes/diffusion/unet_lora.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes::disco {
namespace {

using checkpoint::AnyUnder, checkpoint::PutUnder, checkpoint::TakeUnder;
using engine::NamedTensors;

constexpr const char* kKey = "diffusion.disco.checkpoint";
constexpr const char* kVae = "vae.";
constexpr const char* kClip = "clip_image_encoder.";
constexpr const char* kTemporal = ".tem_";

bool AnyContains(const NamedTensors& tensors, std::string_view piece) {
  return std::ranges::any_of(
      tensors, [&](const auto& entry) { return absl::StrContains(entry.first, piece); });
}

// DeepSpeed saves the model under `module`, and DisCo's own trainer under `models`.
absl::StatusOr<NamedTensors> ModelIn(const std::string& source,
                                     const engine::Cancelled& cancelled) {
  VT_ASSIGN_OR_RETURN(const NamedTensors all, checkpoint::ReadWeights(source, cancelled));
  for (const char* entry : {"module.", "models."}) {
    if (AnyUnder(all, entry)) return checkpoint::SelectEntry(all, entry);
  }
  return all;
}

// A checkpoint may hold copies of the frozen encoders, which must then be of the job's kind.
template <typename Model>
absl::Status DropEncoder(NamedTensors& tensors, const std::string& prefix, Model& model) {
  const NamedTensors copy = TakeUnder(tensors, prefix);
  if (copy.empty()) return absl::OkStatus();
  const std::string about = absl::StrCat("under '", prefix, "'");
  VT_ASSIGN_OR_RETURN(const NamedTensors own,
                      Catching(about + ": ", [&] { return model.Import(copy); }));
  return About(about, checkpoint::CheckMatch(own, engine::ShapesOf(model)));
}

// What a checkpoint's names say of the job that wrote it.
struct Variant {
  explicit Variant(const NamedTensors& tensors)
      : stage(AnyUnder(tensors, Disco::kPose) ? 2 : 1),
        temporal(AnyContains(tensors, kTemporal)),
        pooled(!tensors.contains(Disco::kProjection)) {}

  absl::Status CheckFits(const v1::Diffusion& options) const {
    const v1::Disco& disco = options.disco();
    if (stage > disco.stage()) return Invalid("is of stage 2, but diffusion.disco.stage is 1");
    if (temporal && !disco.temporal()) {
      return Invalid("has temporal layers; set diffusion.disco.temporal");
    }
    if (pooled != disco.pooled_reference()) {
      return Invalid(pooled ? "has no " : "has a ", Disco::kProjection,
                     ", so diffusion.disco.pooled_reference must be ", pooled ? "true" : "false");
    }
    if (!options.has_lora() || (stage == disco.stage() && temporal == disco.temporal())) {
      return absl::OkStatus();
    }
    return Invalid("lacks ", stage < disco.stage() ? "the pose's ControlNet" : "temporal layers",
                   ", which a LoRA cannot train from nothing");
  }

  int stage;
  bool temporal, pooled;
};

}  // namespace

absl::StatusOr<NamedTensors> Weights::ReadUnet(const engine::Cancelled& cancelled) const {
  if (options().denoiser().from().empty()) return NamedTensors();
  checkpoint::NamedShapes all = networks_.shapes;
  checkpoint::NamedShapes shapes = TakeUnder(all, Disco::kUnet);
  std::erase_if(shapes, [](const auto& one) { return absl::StrContains(one.first, kTemporal); });
  return ReadChecked(options().denoiser(), "diffusion.denoiser", std::identity(), shapes,
                     cancelled);
}

absl::StatusOr<NamedTensors> Weights::ReadCheckpoint(const engine::Cancelled& cancelled) const {
  const v1::Disco& disco = options().disco();
  if (disco.checkpoint().empty()) return NamedTensors();
  VT_ASSIGN_OR_RETURN(NamedTensors tensors, ModelIn(disco.checkpoint(), cancelled));
  if (!AnyUnder(tensors, Disco::kUnet) || !AnyUnder(tensors, Disco::kOnlyControlNet)) {
    return Invalid("is not DisCo's, which has tensors under 'unet.' and under 'controlnet.'");
  }
  if (AnyUnder(tensors, "text_encoder.")) {
    return Invalid("was trained with ref_null_caption, whose text encoder vtrain does not run");
  }
  VT_RETURN_IF_ERROR(DropEncoder(tensors, kVae, networks_.latents->model()));
  VT_RETURN_IF_ERROR(DropEncoder(tensors, kClip, networks_.reference->model()));
  const Variant variant(tensors);
  VT_RETURN_IF_ERROR(variant.CheckFits(options()));
  std::vector<std::string> added;
  if (variant.stage < disco.stage()) {
    PutUnder(tensors, Disco::kBackground, TakeUnder(tensors, Disco::kOnlyControlNet));
    added.push_back(absl::StrCat(Disco::kPose, "*"));
  }
  if (variant.temporal != disco.temporal()) added.push_back(absl::StrCat("*", kTemporal, "*"));
  VT_RETURN_IF_ERROR(checkpoint::CheckMatch(tensors, networks_.shapes, added));
  return tensors;
}

absl::Status Weights::Check() const {
  VT_RETURN_IF_ERROR(networks_.latents->CheckWeights());
  VT_RETURN_IF_ERROR(
      CheckLocalWeights(options().encoders().image().from(),
                        std::bind_front(&ReferenceEncoder::Read, networks_.reference.get())));
  if (checkpoint::IsHubName(options().disco().checkpoint())) return absl::OkStatus();
  VT_ASSIGN_OR_RETURN(const NamedTensors given, About(kKey, ReadCheckpoint(Never)));
  if (given.size() == networks_.shapes.size()) return absl::OkStatus();
  return CheckLocalWeights(options().denoiser().from(), std::bind_front(&Weights::ReadUnet, this));
}

absl::StatusOr<NamedTensors> Weights::Read(const engine::Cancelled& cancelled) const {
  VT_ASSIGN_OR_RETURN(NamedTensors weights, About(kKey, ReadCheckpoint(cancelled)));
  if (weights.size() == networks_.shapes.size()) return weights;
  VT_ASSIGN_OR_RETURN(NamedTensors unet, ReadUnet(cancelled));
  weights.merge(networks_.model->InitialWeights(std::move(unet),
                                                RandomKey(spec_.train().seed()).With("weights")));
  if (networks_.shapes.contains(Disco::kProjection) && !weights.contains(Disco::kProjection)) {
    VT_ASSIGN_OR_RETURN(const NamedTensors clip, networks_.reference->Read(cancelled));
    weights[Disco::kProjection] = clip.at("visual_projection.weight");
  }
  return weights;
}

absl::StatusOr<NamedTensors> Weights::ReadEncoders() const {
  VT_ASSIGN_OR_RETURN(const NamedTensors vae, networks_.latents->Read(Never));
  VT_ASSIGN_OR_RETURN(NamedTensors clip, networks_.reference->Read(Never));
  // The script's versions of diffusers and transformers decide the names.
  clip["vision_model.embeddings.position_ids"] =
      at::arange(networks_.reference->model().tokens(), at::device(at::kCPU)).unsqueeze(0);
  const auto config = models::sd_vae::VaeConfig::FromJson(networks_.latents->model().Config());
  NamedTensors tensors;
  PutUnder(tensors, kVae, models::sd_vae::ToOlderNames(config, vae));
  PutUnder(tensors, kClip, clip);
  return tensors;
}

absl::Status Weights::WriteCheckpoint(FileSystem& files, const std::filesystem::path& folder,
                                      const checkpoint::LazyTensors& model,
                                      const engine::ExportInputs& inputs) const {
  const absl::StatusOr<NamedTensors> encoders = ReadEncoders();
  if (!encoders.ok()) {
    inputs.notice(
        absl::StrCat("the model is written without its frozen encoders, which DisCo's ",
                     "script also takes from its pipeline: ", encoders.status().message()));
  }
  VT_ASSIGN_OR_RETURN(const auto file, files.Open(folder / "disco.pt", FileSystem::Mode::kReplace));
  return checkpoint::WriteTorchFile(checkpoint::Joined(model, encoders.value_or(NamedTensors())),
                                    *file, {.entry = "module", .counter = "global_steps"});
}

absl::Status Weights::Export(FileSystem& files, const std::filesystem::path& folder,
                             const engine::ExportInputs& inputs) const {
  return diffusion::ExportUnet(
      files, folder, options(), networks_.adapters, inputs,
      [&](const std::filesystem::path& into, const checkpoint::LazyTensors& model) {
        return WriteCheckpoint(files, into, model, inputs);
      });
}

}  // namespace vtrain::recipes::disco
