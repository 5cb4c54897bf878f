#include "worker/nn/rearrange.h"

#include "worker/kernels/repeat_edges.h"

namespace vtrain::nn {

at::Tensor SpaceToChannels(const at::Tensor& x, const kernels::Triple& factors) {
  const auto [t, h, w] = factors;
  return x.reshape({x.size(0), x.size(1) / t, t, x.size(2) / h, h, x.size(3) / w, w, x.size(4)})
      .permute({0, 1, 3, 5, 7, 2, 4, 6})
      .flatten(4);
}

at::Tensor ChannelsToSpace(const at::Tensor& x, const kernels::Triple& factors) {
  const auto [t, h, w] = factors;
  return x.unflatten(4, {-1, t, h, w})
      .permute({0, 1, 5, 2, 6, 3, 7, 4})
      .reshape({x.size(0), x.size(1) * t, x.size(2) * h, x.size(3) * w, -1});
}

at::Tensor AverageDown(const at::Tensor& x, const kernels::Triple& factors, int64_t channels) {
  return SpaceToChannels(x, factors).unflatten(4, {channels, -1}).mean(5);
}

at::Tensor DuplicateUp(const at::Tensor& x, const kernels::Triple& factors, int64_t channels) {
  const int64_t repeats = channels * c10::multiply_integers(factors) / x.size(4);
  return ChannelsToSpace(x.unsqueeze(5).expand({-1, -1, -1, -1, -1, repeats}).flatten(4), factors);
}

at::Tensor RepeatTwice(const at::Tensor& x, int64_t dim) {
  return at::stack({x, x}, dim + 1).flatten(dim, dim + 1);
}

at::Tensor InterpolateTwice(const at::Tensor& x, int64_t dim) {
  kernels::Triple one{};
  one.at(dim - 1) = 1;
  const at::Tensor padded = kernels::RepeatEdges(x, one, one);
  const auto towards = [&](int64_t first) {
    return at::lerp(x, padded.narrow(dim, first, x.size(dim)), 0.25);
  };
  return at::stack({towards(0), towards(2)}, dim + 1).flatten(dim, dim + 1);
}

}  // namespace vtrain::nn
