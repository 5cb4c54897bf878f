#pragma once

#include <memory>
#include <string>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/data/batch.h"
#include "worker/engine/inputs.h"
#include "worker/recipes/encoders/image_encoder.h"
#include "worker/recipes/encoders/latents.h"
#include "worker/recipes/encoders/text_encoder.h"

namespace vtrain::recipes {

// A spec's `encoders`: what to ask of the engine, and how to read its batches.
class Encoders {
 public:
  // Fills in the spec, which the job has under `key`. Errors start with the key at fault.
  static absl::StatusOr<std::unique_ptr<Encoders>> Create(v1::Encoders& spec,
                                                          const v1::Encoders* resumed,
                                                          const std::string& key,
                                                          v1::Precision precision);

  // Each is null if the spec has none.
  const Latents* latents() const { return latents_.get(); }
  const TextEncoder* text() const { return text_.get(); }
  const ImageEncoder* image() const { return image_.get(); }
  bool has_autoencoder() const { return latents_ != nullptr; }
  bool has_text() const { return text_ != nullptr; }

  // `first_frame` is for FirstFrameLatent.
  engine::Inputs Needs(bool first_frame = false);
  // Finds what loading them would refuse, as far as that needs no download.
  absl::Status CheckWeights();

  // fp32 [B, t, h, w, Z], on the denoiser's scale. Without noise, it is the posterior's mean.
  at::Tensor Latent(const data::Batch& batch, const Latents::Noise& noise) const;
  at::Tensor FirstFrameLatent(const data::Batch& batch) const;
  // [B, text_tokens, width]
  at::Tensor Text(const data::Batch& batch) const;
  // [B, tokens, width]
  static at::Tensor Image(const data::Batch& batch);

 private:
  v1::Encoders spec_;
  std::string key_;
  std::unique_ptr<Latents> latents_;
  std::unique_ptr<TextEncoder> text_;
  std::unique_ptr<ImageEncoder> image_;
};

}  // namespace vtrain::recipes
