#include <algorithm>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "worker/kernels/fused/ops.h"
#include "worker/kernels/fused/warp_team.h"

namespace vtrain::kernels::fused {
namespace {

constexpr int kWarpsInBlock = 4;

// Teams are compiled for the host too, where these two are never called.
struct Gpu {
  VT_SHARED static float Exchange(float value, int mask) {
#ifdef __CUDA_ARCH__
    value = __shfl_xor_sync(0xffffffffU, value, mask);
#endif
    return value;
  }
  VT_SHARED static float Exp(float x) { return expf(x); }
};

template <typename Type, typename One>
__global__ void __launch_bounds__(kWarpsInBlock* kWarpLanes) Kernel(const One op) {
  const WarpTeam<Type, Gpu> team{static_cast<int>(threadIdx.x)};
  const int64_t step = int64_t{gridDim.x} * kWarpsInBlock;
  for (int64_t number = int64_t{blockIdx.x} * kWarpsInBlock + threadIdx.y;
       number < op.tiling.teams(); number += step)
    op(team, number);
}

template <typename One>
void Launch(const One& op, Stored stored, cudaStream_t stream) {
  const dim3 threads(kWarpLanes, kWarpsInBlock);
  const auto blocks =
      static_cast<unsigned>(std::min<int64_t>(op.tiling.teams() / kWarpsInBlock + 1, 1 << 30));
  if (stored == Stored::kFloat) Kernel<float><<<blocks, threads, 0, stream>>>(op);
  if (stored == Stored::kBFloat16) Kernel<__nv_bfloat16><<<blocks, threads, 0, stream>>>(op);
  if (stored == Stored::kHalf) Kernel<__half><<<blocks, threads, 0, stream>>>(op);
}

}  // namespace

const char* RunOnGpu(const Op& op, Stored stored, void* stream) {
  std::visit([&](const auto& one) { Launch(one, stored, static_cast<cudaStream_t>(stream)); }, op);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

}  // namespace vtrain::kernels::fused
