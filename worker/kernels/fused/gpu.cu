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

template <typename One>
concept HasBackward = requires(One op) { op.grad; };

// Too many registers leave too few warps resident to hide memory's latency. So forward is compiled
// apart from backward, and a thread gets 64 registers for it, or 96 for backward.
template <typename Type, bool kBackward, typename One>
__global__ void __launch_bounds__(kWarpsInBlock* kWarpLanes, kBackward ? 5 : 8) Kernel(One op) {
  if constexpr (HasBackward<One>) __builtin_assume((op.grad.data != nullptr) == kBackward);
  const WarpTeam<Type, Gpu> team{static_cast<int>(threadIdx.x)};
  const int64_t number = int64_t{blockIdx.x} * kWarpsInBlock + threadIdx.y;
  if (number < op.tiling.teams()) op(team, number);
}

template <bool kBackward = false, typename One>
void Launch(const One& op, Stored stored, cudaStream_t stream) {
  if constexpr (HasBackward<One> && !kBackward) {
    if (op.grad.data != nullptr) return Launch<true>(op, stored, stream);
  }
  const dim3 threads(kWarpLanes, kWarpsInBlock);
  // A GPU could not hold the rows of 2^31 blocks.
  const auto blocks = static_cast<unsigned>(op.tiling.teams() / kWarpsInBlock + 1);
  const auto start = [&](auto kernel) { kernel<<<blocks, threads, 0, stream>>>(op); };
  if (stored == Stored::kFloat) start(Kernel<float, kBackward, One>);
  if (stored == Stored::kBFloat16) start(Kernel<__nv_bfloat16, kBackward, One>);
  if (stored == Stored::kHalf) start(Kernel<__half, kBackward, One>);
}

}  // namespace

const char* RunOnGpu(const Op& op, Stored stored, void* stream) {
  std::visit([&](const auto& one) { Launch(one, stored, static_cast<cudaStream_t>(stream)); }, op);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

}  // namespace vtrain::kernels::fused
