#include "worker/export_command.h"

#include <unistd.h>

#include <iostream>

#include <absl/cleanup/cleanup.h>

#include "common/spec_diffusion.h"
#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "common/status.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/engine/export.h"
#include "worker/recipes/registry.h"

namespace vtrain::worker {

namespace {

absl::Status Apply(const ExportRequest& request, v1::JobSpec& spec) {
  if (request.latent_clips) {
    if (!spec.has_autoencoder()) return Invalid("--latent-clips: the run trained no autoencoder");
    spec.mutable_autoencoder()->set_latent_clips(*request.latent_clips);
    // A frozen encoder would keep the statistics that it came with.
    spec.mutable_autoencoder()->set_freeze_encoder(false);
    spec.mutable_optimizer()->clear_freeze();
  }
  if (!request.lora_formats.empty()) {
    if (!spec.diffusion().has_lora()) return Invalid("--lora-format: the run trained no LoRA");
    spec.mutable_diffusion()->mutable_lora()->mutable_formats()->Assign(
        request.lora_formats.begin(), request.lora_formats.end());
    VT_RETURN_IF_ERROR(About("--lora-format", spec::CheckLoraFormats(spec.diffusion())));
  }
  // Then the pipeline may be gone.
  if (spec.has_diffusion()) spec.mutable_diffusion()->mutable_sampling()->clear_prompts();
  if (spec.has_unified()) spec.mutable_unified()->mutable_sampling()->clear_prompts();
  return absl::OkStatus();
}

}  // namespace

absl::Status Export(const ExportRequest& request) {
  std::filesystem::path folder = std::filesystem::absolute(request.folder);
  if (!folder.has_filename()) folder = folder.parent_path();
  if (Exists(folder)) return Invalid(request.folder, " already exists");
  VT_ASSIGN_OR_RETURN(const auto source, checkpoint::Locate(request.checkpoint));
  VT_ASSIGN_OR_RETURN(const spec::LoadedSpec loaded, spec::Load(source / "spec.yaml"));
  VT_ASSIGN_OR_RETURN(v1::JobSpec spec, spec::Resolve(loaded.spec));
  VT_RETURN_IF_ERROR(Apply(request, spec));
  const v1::JobSpec resolved = spec;
  VT_ASSIGN_OR_RETURN(const auto recipe, recipes::Create(spec, &resolved));
  const v1::Weights weights = engine::ExportedWeights(spec, request.weights);

  FileSystem files;
  const std::filesystem::path staged = absl::StrCat(folder.string(), ".partial-", getpid());
  VT_RETURN_IF_ERROR(files.EnsureFolder(staged));
  const absl::Cleanup tidy = [&] { files.RemoveAll(staged).IgnoreError(); };
  VT_RETURN_IF_ERROR(engine::ExportCheckpoint(
      *recipe, spec, files,
      {.checkpoint = source,
       .weights = weights,
       .folder = staged,
       .device = at::hasCUDA() ? at::Device(at::kCUDA, 0) : at::Device(at::kCPU),
       .programs = SiblingProgram("").parent_path(),
       .notice = [](const std::string& text) { std::cerr << Printable(text) << "\n"; }}));
  VT_RETURN_IF_ERROR(files.SyncFolder(staged));
  return files.Publish(staged, folder);
}

}  // namespace vtrain::worker
