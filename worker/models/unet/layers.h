// Small layers of the Stable Diffusion family. Activations are [B, T, H, W, C].
#pragma once

#include <array>
#include <string>
#include <vector>

#include <ATen/ATen.h>

#include "worker/nn/layers.h"
#include "worker/nn/norms.h"

namespace vtrain::models::unet {

// PyTorch's default, which nn's norms do not have.
constexpr double kNormEpsilon = 1e-5;

// Makes all of the layer's parameters start as zeros.
void StartAtZero(nn::Module& layer);

// A convolution of each frame that keeps its size, or halves it, rounding up.
nn::Conv& AddSpatialConv(nn::Module& owner, const std::string& name, int64_t in, int64_t out,
                         int64_t kernel = 3, int64_t stride = 1);

// Queries [N, L, C] attend to keys and values [M, S, C]. Each of those serves N / M rows of
// queries, so a context that a clip's frames share is projected once.
at::Tensor Attend(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                  int64_t heads);

// What a group norm's statistics span.
enum class Span { kFrame, kClip };

class GroupNorm final : public nn::GroupNorm {
 public:
  struct Options {
    int64_t groups = 32;
    double epsilon = kNormEpsilon;
    Span span = Span::kFrame;
  };
  GroupNorm(int64_t channels, const Options& options)
      : nn::GroupNorm(channels, options.groups, options.span == Span::kFrame, options.epsilon) {}
};

class LayerNorm final : public nn::LayerNorm {
 public:
  explicit LayerNorm(int64_t channels) : nn::LayerNorm(channels, kNormEpsilon) {}
};

// A convolution over each position's frames, with zeros around the clip. `kernel` is the weight's
// last axes: the odd number of frames, then any number of ones.
class TemporalConv final : public nn::Module {
 public:
  TemporalConv(int64_t in, int64_t out, const std::vector<int64_t>& kernel);

  at::Tensor operator()(const at::Tensor& x) const;

 private:
  nn::Parameter &weight_, &bias_;
};

// A sinusoid of one number for each clip, then two linear layers.
class ScalarEmbedding final : public nn::Module {
 public:
  using Names = std::array<const char*, 2>;
  static constexpr Names kDiffusers{"linear_1", "linear_2"}, kLdm{"0", "2"};
  static constexpr int64_t kWidening = 4;

  ScalarEmbedding(const Names& names, int64_t width);

  // [B] -> [B, kWidening * width] of `type`
  at::Tensor operator()(const at::Tensor& values, at::ScalarType type) const;

  nn::Linear& last() { return last_; }

 private:
  int64_t width_;
  nn::Linear &first_, &last_;
};

}  // namespace vtrain::models::unet
