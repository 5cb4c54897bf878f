#include "worker/parallel/flat_parameters.h"

namespace vtrain::parallel {
namespace {

// 256 bytes, as cuDNN and cuBLAS want for their fastest kernels.
constexpr int64_t kAlignment = 64;

at::Tensor View(const at::Tensor& flat, const FlatParameters::Slot& slot) {
  const nn::Parameter& parameter = *slot.named.parameter;
  return flat.narrow(0, slot.offset, parameter.size()).view(parameter.shape);
}

}  // namespace

FlatParameters::FlatParameters(nn::Module& module, at::Device device) {
  int64_t size = 0;
  for (const nn::NamedParameter& named : module.Parameters()) {
    slots_.push_back({named, size});
    size += (named.parameter->size() + kAlignment - 1) / kAlignment * kAlignment;
  }
  values_ = at::zeros({size}, at::device(device).dtype(at::kFloat));
  gradients_ = at::zeros_like(values_);
  for (const Slot& slot : slots_) {
    at::Tensor& value = slot.named.parameter->value;
    value = View(values_, slot).detach().requires_grad_();
    value.mutable_grad() = View(gradients_, slot);
  }
}

void FlatParameters::InitializeRandomly(RandomKey key) const {
  for (const Slot& slot : slots_) View(values_, slot).copy_(nn::InitialValue(slot.named, key));
}

int64_t FlatParameters::parameter_count() const {
  int64_t count = 0;
  for (const Slot& slot : slots_) count += slot.named.parameter->size();
  return count;
}

NamedTensors FlatParameters::Split(const at::Tensor& flat) const {
  NamedTensors tensors;
  for (const Slot& slot : slots_) tensors.emplace(slot.named.name, View(flat, slot));
  return tensors;
}

}  // namespace vtrain::parallel
