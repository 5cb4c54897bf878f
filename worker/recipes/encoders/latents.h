#pragma once

#include <memory>
#include <string>
#include <vector>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

#include "vtrain/v1/encoders.pb.h"
#include "worker/engine/inputs.h"
#include "worker/models/streaming.h"

namespace vtrain::recipes {

// A frozen autoencoder, in fp32, and the scale on which denoisers see its latents.
class Latents {
 public:
  // Fills in the spec's `autoencoder`. `key` is where the job has the spec.
  static absl::StatusOr<std::unique_ptr<Latents>> Create(v1::Encoders& spec,
                                                         const v1::Encoders* resumed,
                                                         const std::string& key);
  Latents(const v1::Encoders& spec, const std::string& key,
          std::unique_ptr<models::VideoAutoencoder> model, models::LatentStatistics statistics);

  models::VideoAutoencoder::Compression compression() const { return model_->compression(); }
  int64_t channels() const { return std::ssize(statistics_.mean); }
  // [t, h, w, Z]
  std::vector<int64_t> Shape(int64_t frames, media::FrameSize size) const;

  // Both give what VideoAutoencoder::Encode does. The second sees a clip that is grey after its
  // first frame, as Wan's image-to-video models expect.
  engine::Encoder ClipEncoder(const std::string& field);
  engine::Encoder FirstFrameEncoder(const std::string& field);
  // The same of a view, as the field of its name. A picture is held for `still_frames`.
  engine::Encoder ViewEncoder(const std::string& view, int64_t still_frames = 1);
  // The same of one picture, fp32 [H, W, 3] in [-1, 1], which `picture` makes of a row's views.
  using Picture = std::function<at::Tensor(const engine::EncoderInput&)>;
  engine::Encoder PictureEncoder(const std::string& field, std::vector<std::string> views,
                                 Picture picture);

  using Noise = std::function<at::Tensor(const at::Tensor& like)>;
  // From an encoder's field to a latent on the denoiser's scale: a draw, or without noise the mean.
  at::Tensor Draw(const at::Tensor& moments, const Noise& noise) const;

  // The same, but the noise keeps the posterior's own deviation, and is not put on that scale.
  at::Tensor DrawWithUnscaledNoise(const at::Tensor& moments, const Noise& noise) const;
  // [1, t, h, w, Z] on that scale -> uint8 [T, H, W, 3]. Unless the resident decoder is loaded, it
  // loads the model for this call alone.
  absl::StatusOr<at::Tensor> Decode(const at::Tensor& latent,
                                    const engine::Cancelled& cancelled) const;
  // The same, but a latent that is not finite is an error.
  absl::StatusOr<at::Tensor> DecodeSample(const at::Tensor& latent,
                                          const engine::Cancelled& cancelled) const;
  // For a recipe that decodes too often to load the model each time.
  engine::FrozenModel ResidentDecoder();

  // The model's tensors, on the CPU.
  absl::StatusOr<engine::NamedTensors> Read(const engine::Cancelled& cancelled) const;
  // Reads them, unless that needs a download.
  absl::Status CheckWeights() const;
  models::VideoAutoencoder& model() const { return *model_; }

 private:
  // Not the encoders' own model, which the engine loads and unloads.
  std::unique_ptr<models::VideoAutoencoder> NewModel() const;
  engine::FrozenModel Frozen(models::VideoAutoencoder& model) const;
  models::Tiling TilingOf(int64_t frames) const;

  v1::Model spec_;
  std::string key_;
  int64_t tile_;
  std::unique_ptr<models::VideoAutoencoder> model_, decoder_;
  models::LatentStatistics statistics_;
  mutable at::Tensor mean_, deviation_;  // Made on the device at their first use.
};

}  // namespace vtrain::recipes
