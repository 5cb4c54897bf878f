#pragma once

#include <cstdint>
#include <vector>

#include <ATen/ATen.h>

#include "worker/nn/module.h"
#include "worker/parallel/group.h"

namespace vtrain::parallel {

// Parameters as views of one flat buffer, which is gathered from equal shares.
class FlatParameters {
 public:
  struct Slot {
    nn::NamedParameter named;
    int64_t offset;

    at::Tensor In(const at::Tensor& flat) const;
  };

  // Without `shards`, this rank's share is the whole, which is then always resident.
  FlatParameters(const std::vector<nn::NamedParameter>& parameters, const Group* shards,
                 bool resident);
  FlatParameters(const FlatParameters&) = delete;
  FlatParameters& operator=(const FlatParameters&) = delete;

  const std::vector<Slot>& slots() const { return slots_; }
  int64_t share_size() const { return share_size_; }
  // Where in the whole this rank's share begins.
  int64_t share_begin() const { return shards_ != nullptr ? shards_->rank() * share_size_ : 0; }
  const at::Tensor& share() const { return share_; }
  // It has memory only while it is gathered.
  const at::Tensor& whole() const { return whole_; }

  // Gives the parameters their values, in `type`. A share that is the whole, and of that type, is
  // not copied.
  void Bind(at::Tensor share, at::ScalarType type);

  // These do nothing if there is nothing to do.
  void StartGather();
  void FinishGather();
  // Frees the whole, unless it is resident.
  void Release();
  // The share has changed.
  void Invalidate() { gathered_ = false; }

 private:
  int64_t ranks() const { return shards_ != nullptr ? shards_->size() : 1; }
  void Allocate(size_t bytes) const;

  const Group* shards_;
  std::vector<Slot> slots_;
  int64_t share_size_ = 0;
  bool resident_, gathered_ = false;
  at::Tensor share_, whole_;
  // Kept alive until the gather is waited for.
  at::Tensor gather_source_;
  c10::intrusive_ptr<c10d::Work> gather_;
};

}  // namespace vtrain::parallel
