#include "worker/parallel/group.h"

#include <memory>
#include <vector>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "common/progress.h"

namespace vtrain::parallel {

Group Group::Connect(const Membership& membership, at::Device device) {
  // A name may be used again, but a store's keys may not.
  const auto made = std::make_shared<int>(0);
  const auto connect = [=](const std::string& name, int rank, int size) {
    Membership own = membership;
    own.store = c10::make_intrusive<c10d::PrefixStore>(c10::str(name, "/", ++*made), own.store);
    own.rank = rank;
    own.size = size;
    progress::BeginCollective();
#ifdef VT_CUDA
    if (device.is_cuda()) return CreateNcclBackend(own, device);
#endif
    TORCH_CHECK(device.is_cpu(), "this build of vtrain cannot train on ", device);
    return CreateGlooBackend(own);
  };
  return {connect, "all", membership.rank, membership.size, device};
}

Group Group::Neighbours(int count) const {
  if (count == size()) return *this;
  return {connect_, c10::str("neighbours ", rank() / count), rank() % count, count, device_};
}

Group Group::Counterparts(int count) const {
  if (count == 1) return *this;
  return {connect_, c10::str("counterparts ", rank() % count), rank() / count, size() / count,
          device_};
}

c10::intrusive_ptr<c10d::Work> Group::StartSumOfShare(const at::Tensor& flat) const {
  // Gloo's reduce-scatter takes twice as long as its all-reduce.
  if (backend_->getBackendName() == "gloo") return StartSum(flat);
  at::Tensor whole = flat;
  at::Tensor share = flat.chunk(size())[rank()];
  progress::BeginCollective();
  return backend_->_reduce_scatter_base(share, whole);
}

c10::intrusive_ptr<c10d::Work> Group::StartGather(at::Tensor flat, at::Tensor share) const {
  progress::BeginCollective();
  return backend_->_allgather_base(flat, share);
}

c10::intrusive_ptr<c10d::Work> Group::StartSum(const at::Tensor& tensor) const {
  std::vector<at::Tensor> tensors{tensor};
  progress::BeginCollective();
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
