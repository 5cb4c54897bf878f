#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "vtrain/v1/diffusion.pb.h"
#include "worker/engine/inputs.h"
#include "worker/models/clip/projected_vision.h"

namespace vtrain::recipes::disco {

// uint8 [..., 3] -> fp32 [..., 1] in [0, 1]: how much of each pixel is foreground.
inline at::Tensor Foreground(const at::Tensor& mask) {
  return mask.to(at::kFloat).mean(-1, /*keepdim=*/true) / 255;
}

// From a reference and its mask to CLIP's view of the foreground, in fp32: all its tokens, or the
// one pooled embedding.
class ReferenceEncoder {
 public:
  // Fills in the spec's `encoders.image`.
  static absl::StatusOr<std::unique_ptr<ReferenceEncoder>> Create(v1::Diffusion& options,
                                                                  const v1::Diffusion* resumed);
  ReferenceEncoder(v1::Model spec, bool pooled, const nlohmann::json& config);

  models::clip::ProjectedVision& model() { return model_; }
  absl::StatusOr<engine::NamedTensors> Read(const engine::Cancelled& cancelled);
  // [tokens, width]
  engine::Encoder Encoder(const std::string& field);

 private:
  at::Tensor Encode(const engine::EncoderInput& input) const;

  v1::Model spec_;
  bool pooled_;
  models::clip::ProjectedVision model_;
};

}  // namespace vtrain::recipes::disco
