#pragma once

#include <string>
#include <utility>

#include <ATen/ATen.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "worker/parallel/backends.h"

namespace vtrain::parallel {

// The ranks of one attempt; a single process is a group of one. Every rank must make the same
// calls in the same order, from one thread.
class Group {
 public:
  // Over NCCL for a CUDA device, and over Gloo otherwise.
  static Group Connect(const Membership& membership, at::Device device);

  Group(c10::intrusive_ptr<c10d::Backend> backend, at::Device device)
      : backend_(std::move(backend)), device_(device) {}

  int rank() const { return backend_->getRank(); }
  int size() const { return backend_->getSize(); }
  at::Device device() const { return device_; }

  // Sums `tensor` over the ranks, in place. Nothing may touch it until the work's wait() returns.
  [[nodiscard]] c10::intrusive_ptr<c10d::Work> StartSum(const at::Tensor& tensor) const;
  void Sum(const at::Tensor& tensor) const { StartSum(tensor)->wait(); }

  // These make the host wait for the device, so they have no place in a step.
  at::Tensor SumOnHost(const at::Tensor& cpu_tensor) const;
  int64_t FromRankZero(int64_t value) const;
  std::string FromRankZero(const std::string& bytes) const;
  void Barrier() const { FromRankZero(int64_t{0}); }

  // Call on all ranks after the last collective.
  void Close() const;

 private:
  c10::intrusive_ptr<c10d::Backend> backend_;
  at::Device device_;
};

}  // namespace vtrain::parallel
