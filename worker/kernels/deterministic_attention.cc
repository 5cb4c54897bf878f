#include "worker/kernels/deterministic_attention.h"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

namespace vtrain::kernels {
namespace {

// The two kernels keep their order only under LibTorch's strict, process-wide switch; with
// `warn_only` they just warn. Left on, it would make many other operators throw or slow down.
void RunUnderStrictSwitch(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                          torch::jit::Stack* stack) {
  at::Context& context = at::globalContext();
  const auto restore =
      c10::make_scope_exit([&context, was_on = context.deterministicAlgorithms(),
                            warn_only = context.deterministicAlgorithmsWarnOnly()] {
        context.setDeterministicAlgorithms(was_on, warn_only);
      });
  context.setDeterministicAlgorithms(true, /*warn_only=*/false);
  constexpr c10::DispatchKeySet kDevices(c10::DispatchKeySet::FULL_AFTER,
                                         c10::DispatchKey::BackendSelect);
  op.redispatchBoxed(keys & kDevices, stack);
}

// Every call passes BackendSelect just before the device's kernel, and these two have nothing
// there.
torch::Library WrapBackwardPasses() {
  torch::Library library = MAKE_TORCH_LIBRARY_IMPL(aten, BackendSelect);
  for (const char* name : {"_scaled_dot_product_flash_attention_backward",
                           "_scaled_dot_product_efficient_attention_backward"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&RunUnderStrictSwitch>());
  }
  return library;
}

}  // namespace

void UseDeterministicFusedAttention() {
  static const torch::Library registration = WrapBackwardPasses();
  at::Context& context = at::globalContext();
  // The switch would otherwise fill each new tensor with NaN.
  context.setDeterministicFillUninitializedMemory(false);
  context.setSDPUseFlash(true);
  context.setSDPUseMemEfficient(true);
  // cuDNN's has no deterministic backward pass.
  context.setSDPUseCuDNN(false);
}

}  // namespace vtrain::kernels
