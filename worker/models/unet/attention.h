#pragma once

#include "worker/models/unet/layers.h"

namespace vtrain::models::unet {

// diffusers and LDM name its layers alike.
class Attention final : public nn::Module {
 public:
  Attention(int64_t width, int64_t heads, int64_t context_width, bool sees_image = false);

  // x: [N, L, width]. context and image: [M, S, context_width], where M divides N. The image has a
  // softmax of its own, whose result is added with the weight 1 + tanh(alpha).
  at::Tensor operator()(const at::Tensor& x, const at::Tensor& context,
                        const at::Tensor& image = {}) const;

  nn::Linear& out() { return out_; }

 private:
  int64_t heads_;
  nn::Linear &query_, &key_, &value_, &out_;
  nn::Linear *image_key_ = nullptr, *image_value_ = nullptr;
  nn::Parameter* alpha_ = nullptr;
};

}  // namespace vtrain::models::unet
