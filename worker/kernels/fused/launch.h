// From tensors to fused kernels, which a GPU runs only once they have agreed with ATen there.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>
#include <ATen/core/grad_mode.h>

#include "worker/kernels/fused/ops.h"

namespace vtrain::kernels::fused {

// `like` has the device and the activations' type.
void Run(const Op& op, const at::Tensor& like);

// Tests give their fake device a backend, which acts as a GPU's. Every check is then due again.
using Backend = std::function<void(const Op& op, Stored stored)>;
void SetBackendOfFakeDevice(Backend backend);

// Enough teams to fill a GPU, but if each writes sums, enough rows for each to be worth them.
Tiling TilingOf(int64_t groups, int64_t group_rows, int64_t width, at::Device device,
                bool with_sums = false);

// An operation, fused or in plain ATen. Each gives its results, from floating inputs.
using Function = std::function<at::Tensor(const std::vector<at::Tensor>& inputs)>;
struct Check {
  std::vector<std::vector<int64_t>> shapes;  // Of small inputs.
  Function fused, reference;
  bool differentiable = true;
};

// Whether fused kernels serve `x`. On a GPU, the first call with a name and a type runs the check,
// and waits for it. If that fails, it warns, and the answer is no for good.
bool Serves(const at::Tensor& x, const std::string& name, const std::function<Check()>& check);

// The CPU's kernels take floats. Widening gives what a GPU's do, which work in fp32 too.
inline at::Tensor AsStored(const at::Tensor& x) { return x.is_cpu() ? x.to(at::kFloat) : x; }

// Null if it is undefined.
inline void* DataOf(const at::Tensor& x) { return x.defined() ? x.data_ptr() : nullptr; }
inline float* FloatsOf(const at::Tensor& x) { return x.defined() ? x.data_ptr<float>() : nullptr; }

inline void RefuseSecondDerivative(const char* name) {
  TORCH_CHECK(!at::GradMode::is_enabled(), name, " has no second derivative");
}

}  // namespace vtrain::kernels::fused
