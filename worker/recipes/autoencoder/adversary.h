#pragma once

#include <utility>

#include <absl/status/statusor.h>

#include "vtrain/v1/autoencoder.pb.h"
#include "worker/engine/recipe.h"
#include "worker/models/patch_gan/patch_gan.h"

namespace vtrain::recipes::autoencoder {

// The discriminator's side of the recipe: when it runs, its own loss, and its term in the
// autoencoder's. Videos are fp32 [B, T, H, W, 3].
class Adversary {
 public:
  static constexpr const char* kPart = "discriminator";
  static constexpr const char* kKey = "autoencoder.discriminator";

  // The network runs in `type`.
  Adversary(v1::Discriminator options, at::ScalarType type);

  const v1::Discriminator& options() const { return options_; }
  const models::PatchGan& network() const { return network_; }
  engine::Part Part();
  // Those of `from`.
  absl::StatusOr<engine::NamedTensors> ReadWeights(const engine::Recipe::Cancelled& cancelled);

  // How many steps, up to and with this one, train the discriminator.
  int64_t UpdatesUntil(int64_t step) const;
  bool IsTrained(int64_t step) const { return UpdatesUntil(step) > UpdatesUntil(step - 1); }
  // Whether its steps are taken from the autoencoder.
  bool alternates() const { return options_.updates() == v1::GAN_UPDATES_ALTERNATING; }
  // Whether the autoencoder's loss has its term.
  bool Judges(int64_t step) const;
  engine::Phase Phase() const;

  struct Term {
    at::Tensor value;   // -mean(logits), differentiable in the reconstruction.
    at::Tensor weight;  // A constant.
  };
  // `nll` is the micro-batch's own mean. `last_layer` is the weight at which the two are balanced.
  Term Judge(int64_t step, const at::Tensor& reconstruction, const at::Tensor& nll,
             const at::Tensor& last_layer);

  // Gives the next call of Loss its reconstruction.
  void Show(const at::Tensor& reconstruction) { shown_ = reconstruction.detach(); }
  engine::Loss Loss(const engine::LossInputs& inputs, const at::Tensor& video);

 private:
  at::Tensor Logits(const at::Tensor& video) const {
    return network_(video.to(type_)).to(at::kFloat);
  }
  at::Tensor GradientPenalty(const engine::LossInputs& inputs, const at::Tensor& video,
                             const at::Tensor& reconstruction) const;
  double penalty_weight() const;

  v1::Discriminator options_;
  at::ScalarType type_;
  models::PatchGan network_;
  // Kept from the autoencoder's phase for the discriminator's, which so saves a forward pass.
  at::Tensor shown_, shown_logits_;
};

}  // namespace vtrain::recipes::autoencoder
