#include "worker/recipes/autoencoder/perceptual.h"

#include <algorithm>
#include <utility>
#include <vector>

#include <torch/csrc/autograd/autograd.h>

#include "common/status.h"
#include "worker/checkpoint/hub.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/recipes/autoencoder/loss.h"

namespace vtrain::recipes::autoencoder {
namespace {

// Sixteen frames of 256x256, whose VGG activations take about 1 GB in 16 bits.
constexpr int64_t kPiecePixels = 1 << 20;

// [B, T, H, W, 3] -> several [N, H, W, 3].
std::vector<at::Tensor> Pieces(const at::Tensor& video) {
  return video.flatten(0, 1).tensor_split(
      CountPieces(video.size(0) * video.size(1), video.size(2) * video.size(3)));
}

}  // namespace

int64_t CountPieces(int64_t frames, int64_t frame_pixels) {
  return std::min(frames, (frames * frame_pixels + kPiecePixels - 1) / kPiecePixels);
}

Perceptual::Perceptual(models::Lpips::Network network, v1::LpipsNetwork source)
    : name_(network == models::Lpips::Network::kVgg ? "vgg" : "alex"),
      source_(std::move(source)),
      lpips_(network) {}

engine::FrozenModel Perceptual::Model() {
  return {&lpips_, [this](const auto& cancelled) -> absl::StatusOr<engine::NamedTensors> {
            VT_ASSIGN_OR_RETURN(engine::NamedTensors heads, Read(/*heads=*/true, cancelled));
            VT_ASSIGN_OR_RETURN(engine::NamedTensors all, Read(/*heads=*/false, cancelled));
            all.merge(heads);
            return all;
          }};
}

absl::Status Perceptual::CheckWeights() {
  for (const bool heads : {false, true}) {
    if (checkpoint::IsHubName(SourceOf(heads))) continue;
    VT_RETURN_IF_ERROR(Read(heads, [] { return false; }).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<engine::NamedTensors> Perceptual::Read(bool heads,
                                                      const engine::Recipe::Cancelled& cancelled) {
  const bool apart = heads && !source_.heads().empty();
  const std::string subject = key() + (apart ? ".heads" : ".from");
  VT_ASSIGN_OR_RETURN(const auto published,
                      About(subject, checkpoint::ReadWeights(SourceOf(heads), cancelled)));
  engine::NamedTensors found = models::Lpips::Import(published);
  checkpoint::NamedShapes wanted = engine::ShapesOf(lpips_);
  const auto other = [&](const auto& entry) { return entry.first.starts_with("lin") != heads; };
  std::erase_if(found, other);
  std::erase_if(wanted, other);
  if (heads && !apart && found.empty()) {
    return Invalid(key(),
                   ".heads: is needed, since 'from' has no LPIPS heads; the lpips package "
                   "has them in weights/v0.1/",
                   name_, ".pth");
  }
  VT_RETURN_IF_ERROR(About(subject, checkpoint::CheckMatch(found, wanted)));
  return found;
}

engine::Score Perceptual::Score() const {
  return {.name = "lpips_" + name_,
          .lower_is_better = true,
          .settings = {{"version", "0.1"},
                       {"network", name_},
                       {"from", source_.from()},
                       {"heads", SourceOf(/*heads=*/true)},
                       {"range", {-1, 1}},
                       {"spatial", false},
                       {"precision", "fp32"}}};
}

FrameDistance Perceptual::Distance(at::ScalarType type) const {
  return [this, type](const at::Tensor& a, const at::Tensor& b) {
    return lpips_.Distance(a.to(type), b.to(type));
  };
}

at::Tensor PerceptualLoss(const FrameDistance& distance, const at::Tensor& video,
                          const at::Tensor& reconstruction) {
  // At the scale at which it enters the loss, its gradients suit fp16.
  const auto scale = static_cast<double>(video[0][0].numel());
  const std::vector<at::Tensor> originals = Pieces(video);
  std::vector<at::Tensor> distances, gradients;
  for (size_t i = 0; const at::Tensor& piece : Pieces(reconstruction.detach())) {
    const at::Tensor frames = piece.detach().requires_grad_();
    const at::Tensor sum = distance(originals[i++], frames).sum();
    gradients.push_back(torch::autograd::grad({sum * scale}, {frames}).front());
    distances.push_back(sum.detach());
  }
  return WithGradient(at::stack(distances).sum(), reconstruction,
                      at::cat(gradients).div_(scale).view(reconstruction.sizes()));
}

at::Tensor Perceptual::Mean(const at::Tensor& video, const at::Tensor& reconstruction) const {
  const std::vector<at::Tensor> originals = Pieces(video);
  std::vector<at::Tensor> distances;
  for (size_t i = 0; const at::Tensor& piece : Pieces(reconstruction)) {
    distances.push_back(lpips_.Distance(originals[i++], piece));
  }
  return at::cat(distances).mean();
}

}  // namespace vtrain::recipes::autoencoder
