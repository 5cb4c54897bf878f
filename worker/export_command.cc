#include "worker/export_command.h"

#include <unistd.h>

#include <iostream>

#include <absl/cleanup/cleanup.h>

#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "common/status.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/engine/export.h"
#include "worker/recipes/registry.h"

namespace vtrain::worker {

absl::Status Export(const ExportRequest& request) {
  std::filesystem::path folder = std::filesystem::absolute(request.folder);
  if (!folder.has_filename()) folder = folder.parent_path();
  if (Exists(folder)) return Invalid(request.folder, " already exists");
  VT_ASSIGN_OR_RETURN(const auto source, checkpoint::Locate(request.checkpoint));
  VT_ASSIGN_OR_RETURN(const spec::LoadedSpec loaded, spec::Load(source / "spec.yaml"));
  VT_ASSIGN_OR_RETURN(v1::JobSpec spec, spec::Resolve(loaded.spec));
  if (request.latent_clips) {
    spec.mutable_autoencoder()->set_latent_clips(*request.latent_clips);
    // A frozen encoder would keep the statistics that it came with.
    spec.mutable_autoencoder()->set_freeze_encoder(false);
    spec.mutable_optimizer()->clear_freeze();
  }
  VT_ASSIGN_OR_RETURN(const auto recipe, recipes::Create(spec, &loaded.spec));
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
