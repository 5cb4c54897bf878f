#include "worker/recipes/diffusion/conditions.h"

#include <vector>

namespace vtrain::recipes::diffusion {
namespace {

at::Tensor AlongSamples(const at::Tensor& values, const at::Tensor& like) {
  std::vector<int64_t> shape(like.dim(), 1);
  shape.front() = -1;
  return values.view(shape);
}

}  // namespace

Conditions Conditions::Of(const data::Batch& batch, const Encoders& encoders, bool first_frame,
                          at::ScalarType type) {
  Conditions conditions{encoders.Text(batch).to(type)};
  if (encoders.image() != nullptr) conditions.image = Encoders::Image(batch).to(type);
  if (!first_frame) return conditions;
  // A channel for each frame that a latent frame stands for says whether that frame is given.
  const int64_t mask = encoders.latents()->compression().time;
  conditions.first_frame =
      at::constant_pad_nd(encoders.FirstFrameLatent(batch).to(type), {mask, 0});
  conditions.first_frame.select(1, 0).narrow(-1, 0, mask).fill_(1);
  return conditions;
}

void Conditions::DropText(const at::Tensor& dropped, const at::Tensor& empty_prompt) {
  text = at::where(AlongSamples(dropped, text), empty_prompt.to(text.scalar_type()), text);
}

void Conditions::DropImage(const at::Tensor& dropped) {
  for (at::Tensor* tensor : {&first_frame, &image}) {
    if (tensor->defined()) *tensor = tensor->masked_fill(AlongSamples(dropped, *tensor), 0);
  }
}

at::Tensor Conditions::Predict(const models::Denoiser& model, const at::Tensor& latent,
                               const at::Tensor& timesteps) const {
  at::Tensor input = latent.to(text.scalar_type());
  if (first_frame.defined()) input = at::cat({input, first_frame}, -1);
  return model.Predict({input, timesteps, text, image}).to(at::kFloat);
}

}  // namespace vtrain::recipes::diffusion
