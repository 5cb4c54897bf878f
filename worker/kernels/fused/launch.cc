#include "worker/kernels/fused/launch.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>
#ifdef VT_CUDA
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#endif

namespace vtrain::kernels::fused {
namespace {

struct State {
  std::mutex mutex;
  Backend of_fake_device;
  std::map<std::tuple<std::string, at::DeviceType, at::ScalarType>, bool> verdicts;
};

State& TheState() {
  static State state;
  return state;
}

bool HasBackend(at::Device device) {
#ifdef VT_CUDA
  if (device.is_cuda()) return true;
#endif
  return device.is_privateuseone() && TheState().of_fake_device;
}

// It leaves the default generator alone, and every type holds its values exactly.
at::Tensor Pattern(at::IntArrayRef shape, int64_t number) {
  const at::Tensor places =
      at::arange(c10::multiply_integers(shape), at::device(at::kCPU).dtype(at::kDouble));
  return ((places + 7 * number).square().sin() * 64).round().div(32).view(shape);
}

// The result, and the gradient of each input that has one.
std::vector<at::Tensor> Outcome(const Check& check, const Function& function,
                                const at::TensorOptions& options) {
  const at::AutoGradMode recording(check.differentiable);
  std::vector<at::Tensor> inputs;
  inputs.reserve(check.shapes.size());
  for (const std::vector<int64_t>& shape : check.shapes) {
    inputs.push_back(
        Pattern(shape, std::ssize(inputs)).to(options).requires_grad_(check.differentiable));
  }
  const at::Tensor result = function(inputs);
  std::vector<at::Tensor> all;
  if (check.differentiable)
    all =
        torch::autograd::grad({result}, inputs, {Pattern(result.sizes(), 99).to(result.options())});
  all.push_back(result.detach());
  return all;
}

void Verify(const Check& check, const at::TensorOptions& options) {
  const double tolerance = options.dtype() == at::kFloat ? 1e-4 : 3e-2;
  const std::vector<at::Tensor> actual = Outcome(check, check.fused, options);
  const std::vector<at::Tensor> expected =
      Outcome(check, check.reference, at::device(at::kCPU).dtype(at::kDouble));
  for (size_t i = 0; i < actual.size(); ++i) {
    const auto error =
        ((actual[i].cpu() - expected[i]).abs().max() / expected[i].abs().max()).item<double>();
    TORCH_CHECK(error <= tolerance, "it differs from ATen's by ", error);
  }
}

}  // namespace

void Run(const Op& op, const at::Tensor& like) {
  if (like.is_cpu()) return RunOnCpu(op);
  Stored stored = like.scalar_type() == at::kFloat ? Stored::kFloat : Stored::kBFloat16;
  if (like.scalar_type() == at::kHalf) stored = Stored::kHalf;
#ifdef VT_CUDA
  if (like.is_cuda()) {
    const c10::cuda::CUDAGuard guard(like.device());
    const char* error = RunOnGpu(op, stored, c10::cuda::getCurrentCUDAStream().stream());
    TORCH_CHECK(error == nullptr, "a kernel did not start: ", error);
    return;
  }
#endif
  TheState().of_fake_device(op, stored);
}

void SetBackendOfFakeDevice(Backend backend) {
  const std::scoped_lock lock(TheState().mutex);
  TheState().of_fake_device = std::move(backend);
  TheState().verdicts.clear();
}

Tiling TilingOf(int64_t groups, int64_t group_rows, int64_t width, at::Device device,
                bool with_sums) {
  constexpr int64_t kValuesInCache = 8192, kWarpsOfAGpu = 16384, kMostRows = 256;
  const int64_t rows = device.is_cpu() ? std::max<int64_t>(kValuesInCache / width, 16)
                                       : groups * group_rows / kWarpsOfAGpu;
  return {groups, group_rows, width, std::clamp<int64_t>(rows, with_sums ? 4 : 1, kMostRows)};
}

bool Serves(const at::Tensor& x, const std::string& name, const std::function<Check()>& check) {
  if (x.numel() == 0 || x.scalar_type() == at::kDouble) return false;
  if (x.is_cpu()) return true;
  if (!HasBackend(x.device())) return false;
  const std::scoped_lock lock(TheState().mutex);
  const auto [verdict, is_new] =
      TheState().verdicts.try_emplace({name, x.device().type(), x.scalar_type()}, false);
  if (!is_new) return verdict->second;
  try {
    Verify(check(), x.options());
    verdict->second = true;
  } catch (const c10::Error& error) {
    TORCH_WARN("vtrain's ", name, " kernel for ", x.scalar_type(),
               " is not used, so training is slower: ", error.what_without_backtrace());
  }
  return verdict->second;
}

}  // namespace vtrain::kernels::fused
