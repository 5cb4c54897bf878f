#include "worker/parallel/flat_parameters.h"

#include <utility>

namespace vtrain::parallel {
namespace {

// As cuDNN and cuBLAS want for their fastest kernels.
constexpr int64_t kAlignment = 64;

int64_t RoundUp(int64_t size, int64_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

}  // namespace

at::Tensor FlatParameters::Slot::In(const at::Tensor& flat) const {
  return flat.narrow(0, offset, named.parameter->size()).view(named.parameter->shape);
}

FlatParameters::FlatParameters(const std::vector<nn::NamedParameter>& parameters,
                               const Group* shards, bool resident)
    : shards_(shards), resident_(resident || shards == nullptr) {
  int64_t size = 0;
  for (const nn::NamedParameter& named : parameters) {
    slots_.push_back({named, size});
    size += RoundUp(named.parameter->size(), kAlignment);
  }
  share_size_ = RoundUp(size, kAlignment * ranks()) / ranks();
}

void FlatParameters::Bind(at::Tensor share, at::ScalarType type) {
  share_ = std::move(share);
  whole_ = shards_ == nullptr && type == share_.scalar_type()
               ? share_
               : at::empty({share_size_ * ranks()}, share_.options().dtype(type));
  // With version counters of their own, since gathering again changes no value.
  for (const Slot& slot : slots_) slot.named.parameter->value = slot.In(whole_).variable_data();
  Release();
}

// Views that autograd has saved share the storage, so they lose and regain their memory with it.
void FlatParameters::Allocate(size_t bytes) const {
  const c10::Storage& storage = whole_.storage();
  storage.set_data_ptr_noswap(storage.allocator()->allocate(bytes));
  storage.set_nbytes(bytes);
}

void FlatParameters::StartGather() {
  if (gathered_ || share_size_ == 0 || whole_.is_same(share_)) return;
  if (shards_ == nullptr) {
    whole_.copy_(share_);
  } else {
    if (!resident_) Allocate(whole_.nbytes());
    gather_source_ = share_.to(whole_.scalar_type());
    gather_ = shards_->StartGather(whole_, gather_source_);
  }
  // Last, so that a gather for which memory ran out is still owed.
  gathered_ = true;
}

void FlatParameters::FinishGather() {
  if (!gather_) return;
  std::exchange(gather_, {})->wait();
  gather_source_.reset();
}

void FlatParameters::Release() {
  FinishGather();
  if (resident_) return;
  Allocate(0);
  gathered_ = false;
}

}  // namespace vtrain::parallel
