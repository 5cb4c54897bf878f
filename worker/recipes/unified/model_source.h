// From a spec's `unified` to Lance and its vision tower, and from their weights to files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "common/file_system.h"
#include "vtrain/v1/unified.pb.h"
#include "worker/models/lance/model.h"
#include "worker/recipes/unified/vision_encoder.h"
#include "worker/text/tokenizer.h"

namespace vtrain::recipes::unified {

class ModelSource {
 public:
  // What the rest of the job asks of the model.
  struct Needs {
    int64_t latent_channels = 0;  // The autoencoder's, or 0 if there is none.
    bool vision = false;  // Without it, there is a tower only if `encoders.image` names one.
    at::ScalarType vision_type = at::kFloat;
  };

  // Fills in `model`, and from `model.from` what is left out of `encoders.image` and
  // `encoders.tokenizer`. It also applies `from_ema` and what is frozen. Errors start with
  // the key at fault.
  static absl::StatusOr<ModelSource> Create(v1::Unified& spec, const v1::Unified* resumed,
                                            const Needs& needs);

  models::lance::Model& model() const { return *model_; }
  // Null unless it is needed.
  VisionEncoder* vision() const { return vision_.get(); }

  // The tensors that `model.from` gives the model, or none without it.
  absl::StatusOr<engine::NamedTensors> Read(const engine::Cancelled& cancelled) const;
  // Of the model and the tower, unless that needs a download.
  absl::Status CheckWeights() const;

  // Lance's layout: `llm_config.json`, `model.safetensors`, the tokeniser's files, and the tower in
  // `vit/`. `weights` has all the model's tensors.
  absl::Status Write(FileSystem& files, const std::filesystem::path& folder,
                     const engine::NamedTensors& weights, const text::Tokenizer& tokenizer) const;

 private:
  absl::StatusOr<std::string> WeightsSource(const engine::Cancelled& cancelled) const;

  v1::Unified spec_;
  std::unique_ptr<models::lance::Model> model_;
  std::unique_ptr<VisionEncoder> vision_;
};

}  // namespace vtrain::recipes::unified
