#include "worker/engine/export.h"

#include "common/cancellation.h"
#include "common/status.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/engine/fingerprint.h"
#include "worker/engine/first_batches.h"
#include "worker/engine/job_data.h"

namespace vtrain::engine {

std::string KindOf(v1::Weights weights) { return weights == v1::WEIGHTS_EMA ? "ema" : "weights"; }

v1::Weights ExportedWeights(const v1::JobSpec& spec, std::string_view choice) {
  if (!choice.empty()) return choice == "ema" ? v1::WEIGHTS_EMA : v1::WEIGHTS_LIVE;
  return spec.ema().decay() > 0 ? spec.ema().exported() : v1::WEIGHTS_LIVE;
}

absl::StatusOr<NamedTensors> ReadFixedOf(const checkpoint::Snapshot& snapshot, const Part& part) {
  if (!part.read_fixed) return NamedTensors();
  VT_ASSIGN_OR_RETURN(NamedTensors fixed, part.read_fixed(Never));
  const auto trained_on = snapshot.counters.find(kFixedFingerprint);
  if (trained_on != snapshot.counters.end() && trained_on->second == Fingerprint(fixed))
    return fixed;
  return Invalid("the ", part.name,
                 " was trained on other base weights than those that its spec's files hold now; "
                 "put those back");
}

absl::Status ExportCheckpoint(Recipe& recipe, const v1::JobSpec& spec, FileSystem& files,
                              const ExportOptions& options) {
  const std::string source = options.checkpoint;
  VT_ASSIGN_OR_RETURN(const checkpoint::Snapshot snapshot, checkpoint::Load(source));
  PartWeights weights;
  for (const Part& part : recipe.Parts()) {
    if (part.auxiliary) continue;
    if (!snapshot.parts.contains(part.name)) return Damaged(source, " lacks a part");
    const checkpoint::Snapshot::Part& saved = snapshot.parts.at(part.name);
    VT_RETURN_IF_ERROR(About(source, saved.CheckKind(KindOf(options.weights))));
    VT_ASSIGN_OR_RETURN(weights[part.name],
                        saved.AssembleOnDisk(KindOf(options.weights), files,
                                             options.folder / (part.name + ".assembled")));
  }
  // The run may have been moved since it wrote its spec.
  const std::filesystem::path beside = options.checkpoint.parent_path().parent_path() / kTrainIndex;
  FirstBatches batches(spec,
                       Exists(beside) ? beside : std::filesystem::path(spec.output()) / kTrainIndex,
                       options.programs);
  return recipe.Export(files, options.folder,
                       {weights, [&] { return batches.Next(); }, options.device, options.notice,
                        [&] { return ReadFixedOf(snapshot, recipe.Parts().front()); }});
}

}  // namespace vtrain::engine
