#include "worker/models/unet/layers.h"

#include <cmath>

#include "worker/kernels/ops.h"

namespace vtrain::models::unet {

void StartAtZero(nn::Module& layer) {
  for (const nn::NamedParameter& named : layer.Parameters()) named.parameter->spread = 0;
}

nn::Conv& AddSpatialConv(nn::Module& owner, const std::string& name, int64_t in, int64_t out,
                         int64_t kernel, int64_t stride) {
  const kernels::Triple half{0, kernel / 2, kernel / 2};
  return owner.Add<nn::Conv>(name, in, out, std::vector{kernel, kernel},
                             kernels::ConvGeometry{{1, stride, stride}, half, half});
}

at::Tensor Attend(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                  int64_t heads) {
  const auto split = [&](const at::Tensor& x) {
    return x.reshape({key.size(0), -1, heads, x.size(2) / heads}).transpose(1, 2);
  };
  return at::scaled_dot_product_attention(split(query), split(key), split(value))
      .transpose(1, 2)
      .reshape(query.sizes());
}

TemporalConv::TemporalConv(int64_t in, int64_t out, const std::vector<int64_t>& kernel)
    : weight_(AddParameter("weight", nn::Weight(in, out, kernel))),
      bias_(AddParameter("bias", {.shape = {out}, .spread = weight_.spread})) {}

at::Tensor TemporalConv::operator()(const at::Tensor& x) const {
  const std::vector<int64_t>& shape = weight_.shape;
  const kernels::Triple half{shape[2] / 2, 0, 0};
  return kernels::Conv3d(x, weight_.value.view({shape[0], shape[1], shape[2], 1, 1}), bias_.value,
                         {.pad_before = half, .pad_after = half});
}

ScalarEmbedding::ScalarEmbedding(const Names& names, int64_t width)
    : width_(width),
      first_(Add<nn::Linear>(names[0], width, kWidening * width)),
      last_(Add<nn::Linear>(names[1], kWidening * width, kWidening * width)) {}

at::Tensor ScalarEmbedding::operator()(const at::Tensor& values, at::ScalarType type) const {
  constexpr double kLongestPeriod = 10000;
  const int64_t pairs = width_ / 2;
  const at::Tensor wide = values.to(at::kFloat);
  const at::Tensor angles = at::outer(
      wide, (at::arange(pairs, wide.options()) * -std::log(kLongestPeriod) / pairs).exp());
  return last_(at::silu(first_(at::cat({angles.cos(), angles.sin()}, 1).to(type))));
}

}  // namespace vtrain::models::unet
