#pragma once

#include <functional>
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

  // Makes the backend of the ranks that call it with the same name.
  using Connector =
      std::function<c10::intrusive_ptr<c10d::Backend>(const std::string& name, int rank, int size)>;

  Group(Connector connect, const std::string& name, int rank, int size, at::Device device)
      : connect_(std::move(connect)), backend_(connect_(name, rank, size)), device_(device) {}

  // Of each run of `count` consecutive ranks, the one that holds this rank.
  Group Neighbours(int count) const;
  // The ranks that have this rank's place in each such run.
  Group Counterparts(int count) const;

  int rank() const { return backend_->getRank(); }
  int size() const { return backend_->getSize(); }
  at::Device device() const { return device_; }

  // Sums `tensor` over the ranks, in place. Nothing may touch it until the work's wait() returns.
  [[nodiscard]] c10::intrusive_ptr<c10d::Work> StartSum(const at::Tensor& tensor) const;
  // Sums only this rank's equal share of `flat`, and leaves the rest undefined.
  [[nodiscard]] c10::intrusive_ptr<c10d::Work> StartSumOfShare(const at::Tensor& flat) const;
  // Fills `flat` with every rank's `share`, in order.
  [[nodiscard]] c10::intrusive_ptr<c10d::Work> StartGather(at::Tensor flat, at::Tensor share) const;
  void Sum(const at::Tensor& tensor) const { StartSum(tensor)->wait(); }

  // These make the host wait for the device, so they have no place in a step.
  at::Tensor SumOnHost(const at::Tensor& cpu_tensor) const;
  int64_t FromRankZero(int64_t value) const;
  std::string FromRankZero(const std::string& bytes) const;
  void Barrier() const { FromRankZero(int64_t{0}); }

  // Call on all ranks after the last collective.
  void Close() const;

 private:
  Connector connect_;
  c10::intrusive_ptr<c10d::Backend> backend_;
  at::Device device_;
};

}  // namespace vtrain::parallel
