#include "worker/engine/export.h"

#include "common/status.h"
#include "worker/checkpoint/checkpoint.h"

namespace vtrain::engine {

std::string KindOf(v1::Weights weights) { return weights == v1::WEIGHTS_EMA ? "ema" : "weights"; }

v1::Weights ExportedWeights(const v1::JobSpec& spec) {
  return spec.ema().decay() > 0 ? spec.ema().exported() : v1::WEIGHTS_LIVE;
}

absl::Status ExportCheckpoint(Recipe& recipe, const std::filesystem::path& checkpoint,
                              v1::Weights weights, FileSystem& files,
                              const std::filesystem::path& folder) {
  VT_ASSIGN_OR_RETURN(const checkpoint::Snapshot snapshot, checkpoint::Load(checkpoint));
  PartWeights all;
  for (const auto& [name, part] : snapshot.parts) {
    VT_ASSIGN_OR_RETURN(all[name], About(checkpoint.string(), part.Assemble(KindOf(weights))));
  }
  return recipe.Export(files, folder, all);
}

}  // namespace vtrain::engine
