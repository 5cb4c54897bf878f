#include "worker/models/unet/paths.h"

#include <utility>

#include "worker/nn/rearrange.h"

namespace vtrain::models::unet {
namespace {

template <typename T>
T Pop(std::vector<T>& stack) {
  T last = std::move(stack.back());
  stack.pop_back();
  return last;
}

}  // namespace

void CheckLatent(const at::Tensor& latent, int64_t channels) {
  TORCH_CHECK(latent.dim() == 5 && latent.size(4) == channels, "the latent ", latent.sizes(),
              " is not [B, T, H, W, ", channels, "]");
}

void CheckPerClip(const char* name, const at::Tensor& values, const at::Tensor& latent) {
  TORCH_CHECK(values.dim() == 1 && values.size(0) == latent.size(0), "the ", name, " ",
              values.sizes(), " are not one for each of ", latent.size(0), " clips");
}

void CheckTokens(const char* name, const at::Tensor& tokens, const at::Tensor& latent,
                 int64_t width) {
  TORCH_CHECK(tokens.dim() == 4 && tokens.size(0) == latent.size(0) &&
                  (tokens.size(1) == 1 || tokens.size(1) == latent.size(1)) && tokens.size(2) > 0 &&
                  tokens.size(3) == width,
              "the ", name, " ", tokens.sizes(), " is not [", latent.size(0), ", 1 or ",
              latent.size(1), ", tokens, ", width, "]");
}

nn::Tensors ScalingConv::Forward(const nn::Tensors& inputs) const {
  const at::Tensor& x = inputs.front();
  if (inputs.size() == 1) return {conv_(x)};
  const int64_t height = inputs[1].size(2), width = inputs[1].size(3);
  if (height == 2 * x.size(2) && width == 2 * x.size(3)) return {conv_.OfUpsampled(x)};
  // An odd size was rounded up on the way down.
  return {conv_(
      x.repeat_interleave(2, 2).repeat_interleave(2, 3).narrow(2, 0, height).narrow(3, 0, width))};
}

at::Tensor Stage::operator()(at::Tensor x, const Conditions& conditions) const {
  x = residual->Run({x, conditions.time}).front();
  if (spatial != nullptr) {
    nn::Tensors inputs{x, conditions.context};
    if (conditions.image.defined()) inputs.push_back(conditions.image);
    x = spatial->Run(inputs).front();
  }
  return temporal == nullptr ? x : (*temporal)(x);
}

DownPath::DownPath(const Layout& layout) : widths_{layout.widths.front()} {
  const int64_t count = std::ssize(layout.widths), stages = layout.stages_per_level;
  for (int64_t number = 0; number < count; ++number) {
    const int64_t width = layout.widths[number];
    Level& level = levels_.emplace_back();
    for (int64_t i = 0; i < stages; ++i) {
      level.stages.push_back(
          layout.add_stage({Place::Path::kDown, number, i, widths_.back(), width}));
      widths_.push_back(width);
    }
    if (number + 1 == count) break;
    level.scaling = &layout.add_scaling({Place::Path::kDown, number, stages, width, width});
    widths_.push_back(width);
  }
  const int64_t width = layout.widths.back();
  for (const int64_t i : {0, 1}) {
    middle_.push_back(layout.add_stage({Place::Path::kMiddle, 0, i, width, width}));
  }
  widths_.push_back(width);
}

nn::Tensors DownPath::operator()(const at::Tensor& x, const Conditions& conditions) const {
  nn::Tensors features{x};
  for (const Level& level : levels_) {
    for (const Stage& stage : level.stages) features.push_back(stage(features.back(), conditions));
    if (level.scaling != nullptr) features.push_back((*level.scaling)(features.back()));
  }
  at::Tensor middle = features.back();
  for (const Stage& stage : middle_) middle = stage(middle, conditions);
  features.push_back(middle);
  return features;
}

UpPath::UpPath(const Layout& layout, const DownPath& down) {
  const int64_t count = std::ssize(layout.widths), last = layout.stages_per_level;
  std::vector<int64_t> skips = down.widths();
  int64_t in = Pop(skips);
  for (int64_t number = 0; number < count; ++number) {
    const int64_t width = layout.widths[count - 1 - number];
    Level& level = levels_.emplace_back();
    for (int64_t i = 0; i <= last; ++i) {
      level.stages.push_back(
          layout.add_stage({Place::Path::kUp, number, i, in + Pop(skips), width}));
      in = width;
    }
    if (number + 1 == count) break;
    level.scaling = &layout.add_scaling({Place::Path::kUp, number, last, width, width});
  }
}

at::Tensor UpPath::operator()(nn::Tensors features, const Conditions& conditions) const {
  at::Tensor x = Pop(features);
  for (const Level& level : levels_) {
    for (const Stage& stage : level.stages) x = stage(at::cat({x, Pop(features)}, 4), conditions);
    if (level.scaling == nullptr) break;
    x = level.scaling->Run({x, features.back().detach()}).front();
  }
  return x;
}

}  // namespace vtrain::models::unet
