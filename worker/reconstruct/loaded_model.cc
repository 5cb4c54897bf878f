#include "worker/reconstruct/loaded_model.h"

#include <filesystem>
#include <utility>

#include <absl/strings/strip.h>

#include "common/cancellation.h"
#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "common/status.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/engine/export.h"
#include "worker/recipes/autoencoder/model_spec.h"

namespace vtrain::reconstruct {
namespace {

namespace fs = std::filesystem;
namespace autoencoder = recipes::autoencoder;

struct Parts {
  LoadedModel loaded;
  checkpoint::NamedTensors weights;
};

// A spec's keys are flags here.
template <typename T>
absl::StatusOr<T> InFlagTerms(absl::StatusOr<T> result) {
  if (result.ok()) return result;
  std::string_view message = result.status().message();
  const bool flag = !absl::ConsumePrefix(&message, "autoencoder.model.from: ") &&
                    absl::ConsumePrefix(&message, "autoencoder.model.");
  return absl::Status(result.status().code(), absl::StrCat(flag ? "--" : "", message));
}

absl::StatusOr<Parts> FromRun(const v1::ReconstructionRequest& request) {
  if (request.model().ByteSizeLong() > 0) {
    return Invalid(
        "--architecture, --config and --entry are not for a run, which has its own spec");
  }
  VT_ASSIGN_OR_RETURN(const fs::path folder, checkpoint::Locate(request.source()));
  VT_ASSIGN_OR_RETURN(const spec::LoadedSpec saved, spec::Load(folder / "spec.yaml"));
  VT_ASSIGN_OR_RETURN(const v1::JobSpec job, spec::Resolve(saved.spec));
  VT_ASSIGN_OR_RETURN(const checkpoint::Snapshot snapshot, checkpoint::Load(folder));
  const auto part = snapshot.parts.find("autoencoder");
  if (part == snapshot.parts.end()) return Invalid(request.source(), " trained no autoencoder");
  v1::Model spec = job.autoencoder().model();
  VT_ASSIGN_OR_RETURN(auto model, autoencoder::BuildModel(spec, &job.autoencoder().model()));
  const v1::Weights kind = engine::ExportedWeights(job, request.weights());
  VT_ASSIGN_OR_RETURN(auto weights,
                      About(folder.string(), part->second.Assemble(engine::KindOf(kind))));
  return Parts{{spec.architecture(), std::move(model)}, std::move(weights)};
}

absl::StatusOr<Parts> FromPublished(const v1::ReconstructionRequest& request) {
  if (!request.weights().empty()) {
    return Invalid("--weights is for a run or its checkpoint; --entry chooses within a file");
  }
  v1::Model spec = request.model();
  spec.set_from(request.source());
  VT_ASSIGN_OR_RETURN(auto model, autoencoder::BuildModel(spec, nullptr));
  const checkpoint::NamedShapes shapes = engine::ShapesOf(*model);
  VT_ASSIGN_OR_RETURN(auto weights, autoencoder::ReadModelWeights(spec, *model, shapes, Never));
  return Parts{{spec.architecture(), std::move(model)}, std::move(weights)};
}

}  // namespace

absl::StatusOr<LoadedModel> LoadModel(const v1::ReconstructionRequest& request,
                                      const at::TensorOptions& options) {
  if (request.source().empty()) return Invalid("MODEL is empty");
  const bool trained_here = Exists(fs::path(request.source()) / "spec.yaml");
  VT_ASSIGN_OR_RETURN(Parts parts,
                      trained_here ? FromRun(request) : InFlagTerms(FromPublished(request)));
  for (const nn::NamedParameter& named : parts.loaded.model->Parameters()) {
    const auto found = parts.weights.find(named.name);
    if (found == parts.weights.end()) return Damaged(request.source(), " lacks ", named.name);
    named.parameter->value = found->second.to(options).contiguous();
  }
  parts.loaded.model->SetTraining(false);
  return std::move(parts.loaded);
}

}  // namespace vtrain::reconstruct
