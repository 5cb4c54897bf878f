// The two halves of a UNet. A family says which blocks stand at each place, and names them.
#pragma once

#include <functional>
#include <vector>

#include "worker/models/unet/residual_block.h"
#include "worker/models/unet/transformer_block.h"

namespace vtrain::models::unet {

// What the blocks see besides their features, as ResidualBlock and TransformerBlock take it.
struct Conditions {
  at::Tensor time, context, image;
};

// Throw unless the tensor is what the comment says.
void CheckLatent(const at::Tensor& latent, int64_t channels);  // [B, T, H, W, channels]
void CheckPerClip(const char* name, const at::Tensor& values, const at::Tensor& latent);  // [B]
// [B, 1 or T, tokens, width]
void CheckTokens(const char* name, const at::Tensor& tokens, const at::Tensor& latent,
                 int64_t width);

// The convolution that halves a level's size. Given a second input, it first doubles the first to
// that one's size.
class ScalingConv final : public nn::Block {
 public:
  ScalingConv(const char* name, int64_t width, int64_t stride)
      : conv_(AddSpatialConv(*this, name, width, width, 3, stride)) {}

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  nn::Conv& conv_;
};

struct Stage {
  const ResidualBlock* residual = nullptr;
  const TransformerBlock *spatial = nullptr, *temporal = nullptr;

  at::Tensor operator()(at::Tensor x, const Conditions& conditions) const;
};

struct Place {
  enum class Path { kDown, kMiddle, kUp };
  Path path;
  int64_t level;  // In the order of use, so the way up starts at the narrowest picture.
  int64_t index;  // Within the level.
  int64_t in, out;
};

struct Layout {
  std::vector<int64_t> widths;
  int64_t stages_per_level;  // On the way down. The way up has one more.
  // These add blocks to the model, and are called in the order of use.
  std::function<Stage(const Place&)> add_stage;
  std::function<const ScalingConv&(const Place&)> add_scaling;
};

struct Level {
  std::vector<Stage> stages;
  const ScalingConv* scaling = nullptr;
};

// The way down and the middle.
class DownPath {
 public:
  DownPath() = default;
  explicit DownPath(const Layout& layout);

  // The skip connections, starting with x, and then the middle's output.
  nn::Tensors operator()(const at::Tensor& x, const Conditions& conditions) const;
  // The channels of each of those.
  const std::vector<int64_t>& widths() const { return widths_; }

 private:
  std::vector<Level> levels_;
  std::vector<Stage> middle_;
  std::vector<int64_t> widths_;
};

class UpPath {
 public:
  UpPath() = default;
  UpPath(const Layout& layout, const DownPath& down);

  at::Tensor operator()(nn::Tensors features, const Conditions& conditions) const;

 private:
  std::vector<Level> levels_;
};

}  // namespace vtrain::models::unet
