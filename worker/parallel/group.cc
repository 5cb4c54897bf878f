#include "worker/parallel/group.h"

#include <vector>

namespace vtrain::parallel {

Group Group::Connect(const Membership& membership, at::Device device) {
#ifdef VT_CUDA
  if (device.is_cuda()) return {CreateNcclBackend(membership, device), device};
#endif
  TORCH_CHECK(device.is_cpu(), "this build of vtrain cannot train on ", device);
  return {CreateGlooBackend(membership), device};
}

c10::intrusive_ptr<c10d::Work> Group::StartSum(const at::Tensor& tensor) const {
  std::vector<at::Tensor> tensors{tensor};
  return backend_->allreduce(tensors);
}

at::Tensor Group::SumOnHost(const at::Tensor& cpu_tensor) const {
  const at::Tensor sum = cpu_tensor.clone().to(device_);
  Sum(sum);
  return sum.cpu();
}

int64_t Group::FromRankZero(int64_t value) const {
  return SumOnHost(at::tensor(rank() == 0 ? value : 0, at::device(at::kCPU).dtype(at::kLong)))
      .item<int64_t>();
}

std::string Group::FromRankZero(const std::string& bytes) const {
  const int64_t size = FromRankZero(std::ssize(bytes));
  if (size == 0) return "";
  const at::Tensor mine = at::zeros({size}, at::device(at::kCPU).dtype(at::kByte));
  if (rank() == 0) bytes.copy(static_cast<char*>(mine.data_ptr()), size);
  return {static_cast<const char*>(SumOnHost(mine).data_ptr()), static_cast<size_t>(size)};
}

void Group::Close() const {
  Barrier();
  backend_->shutdown();
}

}  // namespace vtrain::parallel
