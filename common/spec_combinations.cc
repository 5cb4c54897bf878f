#include "common/spec_combinations.h"

#include "common/spec_autoencoder.h"
#include "common/spec_data.h"
#include "common/spec_diffusion.h"
#include "common/spec_eval.h"
#include "common/spec_exported.h"
#include "common/spec_fields.h"
#include "common/spec_unified.h"
#include "common/status.h"

namespace vtrain::spec {
namespace {

absl::Status CheckWorkers(const v1::JobSpec& spec) {
  const v1::Train& train = spec.train();
  const int workers = spec.resources().workers();
  if (!WorkerCounts(spec).empty()) return absl::OkStatus();
  if (spec.resources().has_min_workers()) {
    return Invalid("resources.min_workers: no count from ", spec.resources().min_workers(),
                   " up to resources.workers, ", workers, ", divides train.micro_batches, ",
                   train.micro_batches(),
                   train.has_shard_workers() ? ", and is a multiple of train.shard_workers" : "");
  }
  if (train.micro_batches() % workers != 0) {
    return Invalid("resources.workers: ", workers, " does not divide train.micro_batches, ",
                   train.micro_batches());
  }
  return Invalid("train.shard_workers: must divide resources.workers, ", workers);
}

absl::Status CheckTrain(const v1::Train& train) {
  if (train.has_steps() == train.has_epochs()) {
    return Invalid("train: needs either 'steps' or 'epochs'");
  }
  if (train.has_shard_workers() && train.parallel() != v1::PARALLEL_HSDP) {
    return Invalid("train.shard_workers: has no effect unless train.parallel is hsdp");
  }
  if (train.reduce_precision() == v1::PRECISION_FP16) {
    return Invalid("train.reduce_precision: sums would overflow fp16; use fp32 or bf16");
  }
  return absl::OkStatus();
}

absl::Status CheckOptimizer(std::string_view key, const v1::Optimizer& optimizer) {
  if (optimizer.warmup_steps() > 0 && optimizer.warmup_ratio() > 0) {
    return Invalid(key, ".warmup_ratio: give this or warmup_steps, not both");
  }
  if (optimizer.min_lr() > optimizer.lr()) return Invalid(key, ".min_lr: is above lr");
  if (optimizer.min_lr() > 0 && optimizer.schedule() == v1::SCHEDULE_CONSTANT) {
    return Invalid(key, ".min_lr: has no effect on a constant schedule");
  }
  if (optimizer.round_steps() > 1 && optimizer.schedule() == v1::SCHEDULE_CONSTANT &&
      optimizer.warmup_steps() == 0 && optimizer.warmup_ratio() == 0) {
    return Invalid(key, ".round_steps: has no effect on a constant schedule without a warm-up");
  }
  return absl::OkStatus();
}

absl::Status CheckStart(const v1::JobSpec& spec) {
  const v1::ResumeFrom& resume = spec.resume_from();
  if (resume.checkpoint().empty() &&
      resume.fresh_parts_size() + resume.fresh_optimizers_size() > 0) {
    return Invalid("resume_from.checkpoint: is required");
  }
  if (spec.ema().decay() == 0 && spec.ema().start_step() > 0) {
    return Invalid("ema.start_step: has no effect without ema.decay");
  }
  if (HasValidation(spec.data())) return absl::OkStatus();
  if (spec.train().has_steps() && spec.train().steps() == 0 &&
      spec.diffusion().sampling().prompts().empty() &&
      spec.unified().sampling().prompts().empty()) {
    return Invalid("train.steps: with 0 the job only evaluates, which needs data.validation");
  }
  if (!spec.checkpoint().best_metric().empty()) {
    return Invalid("checkpoint.best_metric: needs data.validation");
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<int> WorkerCounts(const v1::JobSpec& spec) {
  const v1::Resources& resources = spec.resources();
  const int fewest = resources.has_min_workers() ? resources.min_workers() : resources.workers();
  const int shard = spec.train().has_shard_workers() ? spec.train().shard_workers() : 1;
  std::vector<int> counts;
  for (int count = resources.workers(); count >= fewest; --count) {
    if (spec.train().micro_batches() % count == 0 && count % shard == 0) counts.push_back(count);
  }
  return counts;
}

absl::Status CheckCombinations(const v1::JobSpec& spec) {
  if (spec.recipe_case() == v1::JobSpec::RECIPE_NOT_SET) {
    return Invalid(
        "autoencoder: is required, or else diffusion, unified or exported; a job needs a recipe");
  }
  if (spec.has_autoencoder()) VT_RETURN_IF_ERROR(CheckAutoencoder(spec));
  if (spec.has_unified()) VT_RETURN_IF_ERROR(CheckUnified(spec));
  VT_RETURN_IF_ERROR(CheckData(spec));
  if (spec.has_diffusion()) VT_RETURN_IF_ERROR(CheckDiffusion(spec));
  VT_RETURN_IF_ERROR(CheckEval(spec));
  VT_RETURN_IF_ERROR(CheckTrain(spec.train()));
  VT_RETURN_IF_ERROR(CheckWorkers(spec));
  VT_RETURN_IF_ERROR(CheckOptimizer("optimizer", spec.optimizer()));
  VT_RETURN_IF_ERROR(CheckOptimizer("autoencoder.discriminator.optimizer",
                                    spec.autoencoder().discriminator().optimizer()));
  if (spec.has_exported()) VT_RETURN_IF_ERROR(CheckExported(spec));
  for (int i = 0; i < spec.exported().parts_size(); ++i) {
    VT_RETURN_IF_ERROR(CheckOptimizer(IndexKey("exported.parts", i) + ".optimizer",
                                      spec.exported().parts(i).optimizer()));
  }
  return CheckStart(spec);
}

}  // namespace vtrain::spec
