// What all diffusion models share: the objective, its loss, and the held-out losses.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "worker/diffusion/objective.h"
#include "worker/engine/recipe.h"
#include "worker/recipes/diffusion/guided_sampling.h"
#include "worker/recipes/encoders/latents.h"

namespace vtrain::recipes::diffusion {

inline constexpr const char* kPart = "denoiser";

std::unique_ptr<vtrain::diffusion::Objective> FlowOf(const v1::Flow& flow);

// For where a recipe cannot return an error.
template <typename Value>
Value OrThrow(absl::StatusOr<Value> value) {
  TORCH_CHECK(value.ok(), value.status().message());
  return *std::move(value);
}

class DenoisingRecipe : public engine::Recipe {
 public:
  // The spec is complete.
  explicit DenoisingRecipe(v1::JobSpec spec);

  void TakePrompts(const std::vector<absl::StatusOr<data::Batch>>& prompts) final {
    prompts_ = prompts;
  }
  std::vector<engine::Phase> Phases(int64_t step) const final;
  std::map<std::string, int64_t> Counts(const data::Batch& cpu_batch) const final;
  engine::Loss ComputeLoss(const engine::LossInputs& inputs) final;
  std::vector<engine::Score> Scores() const override;
  engine::Evaluation Evaluate(const data::Batch& batch, RandomKey key) override;

 protected:
  // fp32 [B, t, h, w, Z]: what is to be generated. Without noise, it is the posterior's mean.
  virtual at::Tensor Latent(const data::Batch& batch, const Latents::Noise& noise) const = 0;
  // The model under the batch's conditions. With `training`, some are dropped.
  virtual Predictor PredictorOf(const data::Batch& batch,
                                const engine::LossInputs* training) const = 0;

  // The draw that ComputeLoss adds noise to.
  at::Tensor TrainingLatent(const engine::LossInputs& inputs) const;
  // `read_base` gives the weights that a LoRA leaves fixed.
  engine::Part PartOf(nn::Module& module, engine::ReadTensors read_base) const;
  // bool [B]: true for about `share` of the batch's samples.
  static at::Tensor Dropped(const engine::LossInputs& inputs, double share,
                            std::string_view purpose);

  const v1::JobSpec& spec() const { return spec_; }
  const v1::Diffusion& options() const { return spec_.diffusion(); }
  at::ScalarType type() const { return engine::ComputeType(spec_.train().precision()); }
  const vtrain::diffusion::Objective& objective() const { return *objective_; }
  // By its place in Inputs::prompts.
  absl::StatusOr<data::Batch> prompt(size_t place) const { return prompts_.at(place); }

 private:
  v1::JobSpec spec_;
  std::unique_ptr<vtrain::diffusion::Objective> objective_, scored_objective_;
  std::vector<absl::StatusOr<data::Batch>> prompts_;
};

}  // namespace vtrain::recipes::diffusion
