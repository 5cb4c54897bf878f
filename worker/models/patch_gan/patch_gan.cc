#include "worker/models/patch_gan/patch_gan.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string_view>

#include "worker/kernels/ops.h"

namespace vtrain::models {
namespace {

constexpr std::string_view kPrefix = "main.";
constexpr int64_t kKernel = 3;
constexpr double kInitialDeviation = 0.02;
constexpr double kLeak = 0.2;

at::Tensor BatchNorm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias) {
  return at::batch_norm(x.flatten(0, 3), weight, bias, {}, {}, /*training=*/true, /*momentum=*/0,
                        /*eps=*/1e-5, /*cudnn_enabled=*/false)
      .view(x.sizes());
}

// N of "main.N.*", or -1.
int NumberOf(std::string_view name) {
  int number = -1;
  if (name.starts_with(kPrefix)) std::from_chars(name.begin() + kPrefix.size(), name.end(), number);
  return number;
}

}  // namespace

PatchGan::PatchGan(const Options& options) : dropout_(options.dropout) {
  AddLayer(options.width, {2, 2, 2}, /*normalised=*/false);
  for (int i = 1; i <= options.layers; ++i) {
    const int64_t space = i < options.layers ? 2 : 1;
    AddLayer(options.width << std::min(i, 3), {i == 1 ? 2 : 1, space, space}, /*normalised=*/true);
  }
  AddLayer(1, {1, 1, 1}, /*normalised=*/false);
}

std::string PatchGan::NextName() {
  return std::string(kPrefix) + std::to_string(numbers_.emplace_back(next_number_++));
}

void PatchGan::AddLayer(int64_t out, kernels::Triple stride, bool normalised) {
  const int64_t in = layers_.empty() ? 3 : layers_.back().weight->shape.front();
  Layer& layer = layers_.emplace_back(Layer{{stride, {1, 1, 1}, {1, 1, 1}}});
  const std::string conv = NextName();
  layer.weight = &AddParameter(conv + ".weight", {.shape = {out, in, kKernel, kKernel, kKernel},
                                                  .deviation = kInitialDeviation});
  if (normalised) {
    const std::string norm = NextName();
    layer.norm_weight = &AddParameter(norm + ".weight",
                                      {.shape = {out}, .mean = 1, .deviation = kInitialDeviation});
    layer.norm_bias = &AddParameter(norm + ".bias", {.shape = {out}});
  } else {
    const auto fan_in = static_cast<double>(in * kKernel * kKernel * kKernel);
    layer.bias = &AddParameter(conv + ".bias", {.shape = {out}, .spread = 1 / std::sqrt(fan_in)});
  }
  ++next_number_;  // The activation.
}

at::Tensor PatchGan::operator()(const at::Tensor& video) const {
  const auto value = [&](const nn::Parameter* parameter) {
    return parameter == nullptr ? at::Tensor() : parameter->value.to(video.scalar_type());
  };
  at::Tensor x = video;
  for (const Layer& layer : layers_) {
    const bool normalised = layer.bias == nullptr;
    x = kernels::Conv3d(x, value(layer.weight), value(layer.bias), layer.geometry);
    if (normalised) x = BatchNorm(x, value(layer.norm_weight), value(layer.norm_bias));
    if (&layer != &layers_.back()) x = at::leaky_relu(x, kLeak);
    if (normalised) x = at::dropout(x, dropout_, training());
  }
  return x;
}

int64_t PatchGan::LogitsPerClip(kernels::Triple clip) const {
  for (const Layer& layer : layers_) {
    for (int axis = 0; axis < 3; ++axis) {
      clip[axis] = layer.geometry.OutputSize(axis, clip[axis], kKernel);
    }
  }
  return c10::multiply_integers(clip);
}

PatchGan::NamedTensors PatchGan::Import(const NamedTensors& published) const {
  NamedTensors kept = published;
  std::erase_if(kept, [](const auto& entry) {
    return entry.first.ends_with(".running_mean") || entry.first.ends_with(".running_var") ||
           entry.first.ends_with(".num_batches_tracked");
  });
  std::map<int, int> own_number;
  for (const auto& [name, tensor] : kept) own_number[NumberOf(name)];
  if (own_number.size() != numbers_.size() || own_number.contains(-1)) return kept;
  for (size_t i = 0; auto& [theirs, own] : own_number) own = numbers_[i++];
  NamedTensors renamed;
  for (const auto& [name, tensor] : kept) {
    const std::string number = std::to_string(own_number.at(NumberOf(name)));
    renamed[std::string(kPrefix) + number + name.substr(name.rfind('.'))] = tensor;
  }
  return renamed;
}

}  // namespace vtrain::models
