#pragma once

#include <string>
#include <vector>

#include "vtrain/v1/autoencoder.pb.h"
#include "worker/engine/recipe.h"
#include "worker/recipes/autoencoder/adversary.h"
#include "worker/recipes/autoencoder/codec.h"
#include "worker/recipes/autoencoder/perceptual.h"

namespace vtrain::recipes::autoencoder {

// What the autoencoder minimises. LPIPS and the discriminator are each differentiated once, against
// the detached reconstruction, so the loss leads back through the autoencoder alone.
class Objective {
 public:
  // The parameter that `learn_logvar` adds to the model.
  static constexpr const char* kLogVariance = "logvar";

  // `perceptual` and `adversary` may be null. All must outlive it.
  Objective(v1::Autoencoder options, Codec codec, FrameDistance perceptual, Adversary* adversary);

  std::vector<std::string> Metrics(int64_t step) const;
  // video: fp32 [B, T, H, W, 3]. A discriminator that is trained on this step is shown the result.
  engine::Loss Loss(const engine::LossInputs& inputs, const at::Tensor& video);
  // For a step that does not train the autoencoder.
  at::Tensor Reconstruct(const engine::LossInputs& inputs, const at::Tensor& video) const;

 private:
  struct Encoded {
    at::Tensor latent;
    at::Tensor kl;  // Undefined if the model has no posterior.
  };

  Encoded Encode(const engine::LossInputs& inputs, const at::Tensor& video) const;
  // Summed over the batch.
  at::Tensor NegativeLogLikelihood(const at::Tensor& error, int64_t values) const;
  bool Judged(int64_t step) const { return adversary_ != nullptr && adversary_->Judges(step); }

  v1::Autoencoder options_;
  Codec codec_;
  FrameDistance perceptual_;
  Adversary* adversary_;
  const nn::Parameter* log_variance_ = nullptr;
  const nn::Parameter* last_layer_ = nullptr;
};

}  // namespace vtrain::recipes::autoencoder
