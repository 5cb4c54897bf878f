#include "worker/recipes/autoencoder/perceptual.h"

#include <vector>

#include <torch/csrc/autograd/autograd.h>

#include "worker/recipes/autoencoder/loss.h"
#include "worker/recipes/scores/pieces.h"

namespace vtrain::recipes::autoencoder {

FrameDistance LpipsDistance(const models::Lpips& network, at::ScalarType type) {
  return [&network, type](const at::Tensor& a, const at::Tensor& b) {
    return network.Distance(a.to(type), b.to(type));
  };
}

at::Tensor PerceptualLoss(const FrameDistance& distance, const at::Tensor& video,
                          const at::Tensor& reconstruction) {
  // At the scale at which it enters the loss, its gradients suit fp16.
  const auto scale = static_cast<double>(video[0][0].numel());
  const std::vector<at::Tensor> originals = scores::Pieces(video);
  std::vector<at::Tensor> distances, gradients;
  for (size_t i = 0; const at::Tensor& piece : scores::Pieces(reconstruction.detach())) {
    const at::Tensor frames = piece.detach().requires_grad_();
    const at::Tensor sum = distance(originals[i++], frames).sum();
    gradients.push_back(torch::autograd::grad({sum * scale}, {frames}).front());
    distances.push_back(sum.detach());
  }
  return WithGradient(at::stack(distances).sum(), reconstruction,
                      at::cat(gradients).div_(scale).view(reconstruction.sizes()));
}

}  // namespace vtrain::recipes::autoencoder
