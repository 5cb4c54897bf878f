#include "worker/recipes/autoencoder/latent_statistics.h"

#include <vector>

#include "common/progress.h"
#include "common/status.h"

namespace vtrain::recipes::autoencoder {
namespace {

std::vector<double> ToVector(const at::Tensor& values) {
  // The digits beyond fp32's would only be noise.
  const at::Tensor host = values.to(at::kFloat).cpu().contiguous();
  return {host.const_data_ptr<float>(), host.const_data_ptr<float>() + host.numel()};
}

}  // namespace

absl::StatusOr<models::LatentStatistics> MeasureLatents(const Codec& codec,
                                                        const engine::NamedTensors& weights,
                                                        const engine::ExportInputs& inputs,
                                                        int64_t clips) {
  const at::NoGradGuard no_grad;
  codec.model.SetTraining(false);
  for (const nn::NamedParameter& named : codec.model.Parameters()) {
    if (!InEncoder(named.name)) continue;
    named.parameter->value = weights.at(named.name).to(inputs.device, codec.type);
  }
  at::Tensor sums;  // Of the values and of their squares: [2, Z].
  int64_t positions = 0;
  while (clips > 0) {
    VT_ASSIGN_OR_RETURN(const data::Batch batch, inputs.next_batch());
    const at::Tensor pixels = batch.at("video").slice(0, 0, clips);
    const at::Tensor latent =
        codec.Latent(ToSignedUnit(pixels.to(inputs.device))).flatten(0, 3).to(at::kDouble);
    const at::Tensor own = at::stack({latent.sum(0), latent.square().sum(0)});
    sums = sums.defined() ? sums + own : own;
    positions += latent.size(0);
    clips -= pixels.size(0);
    progress::Tick();
  }
  const at::Tensor mean = sums[0] / positions;
  const at::Tensor deviation = (sums[1] / positions - mean.square()).clamp_min(0).sqrt();
  // Users divide by it.
  if (!deviation.isfinite().all().item<bool>() || (deviation == 0).any().item<bool>()) {
    return Invalid("a channel of the latent is constant, or not finite");
  }
  return models::LatentStatistics{ToVector(mean), ToVector(deviation)};
}

}  // namespace vtrain::recipes::autoencoder
