#include "worker/models/unet/attention.h"

namespace vtrain::models::unet {

Attention::Attention(int64_t width, int64_t heads, int64_t context_width, bool sees_image)
    : heads_(heads),
      query_(Add<nn::Linear>("to_q", width, width, nn::Bias::kNone)),
      key_(Add<nn::Linear>("to_k", context_width, width, nn::Bias::kNone)),
      value_(Add<nn::Linear>("to_v", context_width, width, nn::Bias::kNone)),
      out_(Add<nn::Linear>("to_out.0", width, width)) {
  if (!sees_image) return;
  image_key_ = &Add<nn::Linear>("to_k_ip", context_width, width, nn::Bias::kNone);
  image_value_ = &Add<nn::Linear>("to_v_ip", context_width, width, nn::Bias::kNone);
  alpha_ = &AddParameter("alpha", {});
}

at::Tensor Attention::operator()(const at::Tensor& x, const at::Tensor& context,
                                 const at::Tensor& image) const {
  const at::Tensor query = query_(x);
  const at::Tensor seen = Attend(query, key_(context), value_(context), heads_);
  if (alpha_ == nullptr) return out_(seen);
  // In bf16, adding 1 would round a small alpha away. A scalar does not widen the product.
  const at::Tensor weight = alpha_->value.to(at::kFloat).tanh() + 1;
  return out_(seen + Attend(query, (*image_key_)(image), (*image_value_)(image), heads_) * weight);
}

}  // namespace vtrain::models::unet
