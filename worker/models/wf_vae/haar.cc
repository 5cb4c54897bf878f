#include "worker/models/wf_vae/haar.h"

#include <initializer_list>
#include <vector>

#include "worker/kernels/repeat_edges.h"
#include "worker/nn/clip_cache.h"

namespace vtrain::models::wf_vae {
namespace {

constexpr int64_t kTime = 1, kHeight = 2, kWidth = 3;

// 16-bit values are rounded once, as a convolution's would be.
at::Tensor Widened(const at::Tensor& x) {
  return x.to(at::promote_types(x.scalar_type(), at::kFloat));
}

// Each axis in turn is halved into the sums of its pairs, followed by their differences.
at::Tensor Split(const at::Tensor& x, std::initializer_list<int64_t> dims, double gain) {
  at::Tensor y = Widened(x) * gain;
  for (const int64_t dim : dims) {
    const std::vector<at::Tensor> pair = y.unflatten(dim, {-1, 2}).unbind(dim + 1);
    y = at::cat({pair[0] + pair[1], pair[0] - pair[1]}, -1);
  }
  return y.to(x.scalar_type());
}

at::Tensor Merge(const at::Tensor& bands, std::initializer_list<int64_t> dims, double gain) {
  at::Tensor y = Widened(bands) * gain;
  for (const int64_t dim : dims) {
    const std::vector<at::Tensor> half = y.chunk(2, -1);
    y = at::stack({half[0] + half[1], half[0] - half[1]}, dim + 1).flatten(dim, dim + 1);
  }
  return y.to(bands.scalar_type());
}

}  // namespace

at::Tensor Haar2d(const at::Tensor& x) { return Split(x, {kHeight, kWidth}, kHaar2dGain); }

at::Tensor InverseHaar2d(const at::Tensor& bands) {
  return Merge(bands, {kWidth, kHeight}, kHaar2dGain);
}

at::Tensor Haar3d(const at::Tensor& x) {
  return Split(kernels::RepeatEdges(x, {nn::StartsClip() ? 1 : 0, 0, 0}, {}),
               {kWidth, kHeight, kTime}, kHaar3dGain);
}

at::Tensor InverseHaar3d(const at::Tensor& bands) {
  return Merge(bands, {kTime, kHeight, kWidth}, kHaar3dGain).slice(kTime, nn::StartsClip() ? 1 : 0);
}

}  // namespace vtrain::models::wf_vae
