#include "worker/reconstruct/round_trip.h"

#include <utility>

#include "common/status.h"
#include "worker/kernels/repeat_edges.h"
#include "worker/recipes/autoencoder/codec.h"

namespace vtrain::reconstruct {

RoundTrip::RoundTrip(const models::VideoAutoencoder& model, const models::Tiling& tiling,
                     const at::TensorOptions& options, Sink sink)
    : model_(model),
      options_(options),
      sink_(std::move(sink)),
      encoder_(models::NewEncoder(model, tiling)),
      decoder_(models::NewDecoder(model, tiling)) {}

absl::Status RoundTrip::Push(const at::Tensor& pixels) {
  const at::Tensor frame =
      pixels.to(options_.device(), at::kByte, /*non_blocking=*/false, /*copy=*/true)
          .unsqueeze(0)
          .unsqueeze(0);
  originals_.Push(frame);
  ++frames_;
  const int64_t space = model_.compression().space;
  const auto lacking = [&](int64_t dim) { return (space - frame.size(dim) % space) % space; };
  last_input_ = kernels::RepeatEdges(recipes::autoencoder::ToSignedUnit(frame).to(options_), {},
                                     {0, lacking(2), lacking(3)});
  return Decode(encoder_->Push(last_input_));
}

absl::Status RoundTrip::Finish() {
  for (int64_t i = frames_; i < models::PaddedLength(model_, frames_); ++i) {
    VT_RETURN_IF_ERROR(Decode(encoder_->Push(last_input_)));
  }
  VT_RETURN_IF_ERROR(Decode(encoder_->Finish()));
  VT_RETURN_IF_ERROR(Deliver(decoder_->Finish()));
  TORCH_CHECK(originals_.size() == 0, "RoundTrip: the model gave too few frames");
  return absl::OkStatus();
}

absl::Status RoundTrip::Decode(const at::Tensor& encoded) {
  if (!encoded.defined()) return absl::OkStatus();
  const at::Tensor latent = model_.variational() ? encoded.chunk(2, -1).front() : encoded;
  latent_shape_ = {latent.size(4), latent_shape_[1] + latent.size(1), latent.size(2),
                   latent.size(3)};
  return Deliver(decoder_->Push(latent));
}

absl::Status RoundTrip::Deliver(const at::Tensor& decoded) {
  for (int64_t t = 0; decoded.defined() && t < decoded.size(1) && originals_.size() > 0; ++t) {
    const at::Tensor original = originals_.Pop(1)[0][0].to(at::kFloat) / 255;
    const at::Tensor frame =
        decoded[0][t].slice(0, 0, original.size(0)).slice(1, 0, original.size(1));
    if (!frame.isfinite().all().item<bool>()) {
      return Invalid("the model's output is not finite; ", options_.dtype() == at::kHalf
                                                               ? "try --precision bf16"
                                                               : "its weights may be damaged");
    }
    VT_RETURN_IF_ERROR(sink_(original, (frame.to(at::kFloat).clamp(-1, 1) + 1) / 2));
  }
  return absl::OkStatus();
}

}  // namespace vtrain::reconstruct
