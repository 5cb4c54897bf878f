#include "worker/models/lpips/lpips.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <regex>
#include <utility>

#include "worker/kernels/ops.h"

namespace vtrain::models {
namespace {

// ImageNet's mean and deviation, for pixels in [-1, 1].
constexpr std::array<double, 3> kShift{-0.030, -0.088, -0.188};
constexpr std::array<double, 3> kScale{0.458, 0.448, 0.450};

at::Tensor Standardised(const at::Tensor& frames) {
  std::vector<at::Tensor> colours = frames.unbind(-1);
  for (size_t i = 0; i < colours.size(); ++i) colours[i] = (colours[i] - kShift[i]) / kScale[i];
  return at::stack(colours, -1);
}

// x: [N, 1, H, W, C].
at::Tensor MaxPool(const at::Tensor& x, int64_t window) {
  return at::max_pool2d(x.squeeze(1).permute({0, 3, 1, 2}), window, 2)
      .permute({0, 2, 3, 1})
      .unsqueeze(1);
}

}  // namespace

Lpips::Lpips(Network network) : network_(network) {
  if (network == Network::kAlex) {
    AddLayer(0, 64, 11, 4, 2);
    AddHead();
    AddLayer(3, 192, 5, 1, 2).pool_before = 3;
    AddHead();
    AddLayer(6, 384, 3, 1, 1).pool_before = 3;
    AddHead();
    for (const int index : {8, 10}) {
      AddLayer(index, 256, 3, 1, 1);
      AddHead();
    }
    return;
  }
  // torchvision numbers each convolution, ReLU and pool.
  int index = 0;
  for (const auto& [width, depth] : {std::pair{64, 2}, {128, 2}, {256, 3}, {512, 3}, {512, 3}}) {
    for (int i = 0; i < depth; ++i, index += 2) {
      AddLayer(index, width, 3, 1, 1).pool_before = i == 0 && index > 0 ? 2 : 0;
    }
    AddHead();
    ++index;
  }
}

Lpips::Layer& Lpips::AddLayer(int index, int64_t out, int64_t kernel, int64_t stride,
                              int64_t padding) {
  const int64_t in = layers_.empty() ? 3 : layers_.back().bias->size();
  const std::string name = "features." + std::to_string(index);
  const double deviation = std::sqrt(2.0 / static_cast<double>(in * kernel * kernel));
  nn::Parameter& weight =
      AddParameter(name + ".weight",
                   {.shape = {out, in, kernel, kernel}, .deviation = deviation, .frozen = true});
  nn::Parameter& bias = AddParameter(name + ".bias", {.shape = {out}, .frozen = true});
  const kernels::Triple pad{0, padding, padding};
  return layers_.emplace_back(Layer{&weight, &bias, {{1, stride, stride}, pad, pad}});
}

void Lpips::AddHead() {
  const auto number = std::ranges::count_if(layers_, [](const Layer& l) { return l.head; });
  layers_.back().head = &AddParameter("lin" + std::to_string(number) + ".model.1.weight",
                                      {.shape = {1, layers_.back().bias->size(), 1, 1},
                                       .mean = 0.1,
                                       .spread = 0.1,
                                       .frozen = true});
}

std::vector<at::Tensor> Lpips::Features(const at::Tensor& frames) const {
  std::vector<at::Tensor> features;
  at::Tensor x = Standardised(frames).unsqueeze(1);
  for (const Layer& layer : layers_) {
    if (layer.pool_before > 0) x = MaxPool(x, layer.pool_before);
    x = kernels::Conv3d(x, layer.weight->value.to(x.scalar_type()).unsqueeze(2),
                        layer.bias->value.to(x.scalar_type()), layer.geometry)
            .relu_();
    if (layer.head != nullptr) features.push_back(x);
  }
  return features;
}

at::Tensor Lpips::Distance(const at::Tensor& a, const at::Tensor& b) const {
  const std::vector<at::Tensor> of_a = Features(a), of_b = Features(b);
  at::Tensor distance = at::zeros({a.size(0)}, a.options().dtype(at::kFloat));
  for (size_t tap = 0; const Layer& layer : layers_) {
    if (layer.head == nullptr) continue;
    const at::Tensor map = kernels::UnitDistance(of_a[tap], of_b[tap], layer.head->value.flatten());
    distance = distance + map.flatten(1).mean(1);
    ++tap;
  }
  return distance;
}

Lpips::NamedTensors Lpips::Import(const NamedTensors& published) {
  static const std::regex layer(R"((?:^features|(?:^|\.)net\.slice\d)\.(\d+\.(?:weight|bias))$)");
  // A module that was built without dropout has its heads at index 0.
  static const std::regex head(R"((?:^|\.)(lin\d)\.model\.[01]\.weight$)");
  constexpr size_t kLongestName = 1000;  // std::regex recurses.
  NamedTensors found;
  for (const auto& [name, tensor] : published) {
    std::smatch match;
    if (name.size() > kLongestName) continue;
    if (std::regex_search(name, match, layer)) found["features." + match.str(1)] = tensor;
    if (std::regex_search(name, match, head)) found[match.str(1) + ".model.1.weight"] = tensor;
  }
  return found;
}

}  // namespace vtrain::models
