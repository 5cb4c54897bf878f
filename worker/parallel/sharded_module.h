#pragma once

#include <deque>
#include <vector>

#include <ATen/ATen.h>

#include "worker/nn/module.h"
#include "worker/parallel/unit.h"

namespace vtrain::parallel {

// A module's parameters, divided into units, and this rank's share of them in flat buffers: master
// weights and gradients in fp32, and the fixed parameters in the compute type. The first unit is
// the root: all that lies outside blocks, always resident.
class ShardedModule {
 public:
  // The elements [begin, begin + count) of a flattened parameter are at `offset` in the buffers.
  struct Slice {
    nn::NamedParameter named;
    int64_t begin;
    int64_t count;
    int64_t offset;

    at::Tensor In(const at::Tensor& flat) const { return flat.narrow(0, offset, count); }
  };

  ShardedModule(nn::Module& module, const Mesh& mesh, at::Device device);

  // The gaps between slices hold zeros.
  const at::Tensor& master() const { return master_; }
  const at::Tensor& gradients() const { return gradients_; }
  const std::vector<Slice>& slices() const { return slices_; }
  const at::Tensor& fixed() const { return fixed_; }
  const std::vector<Slice>& fixed_slices() const { return fixed_slices_; }
  std::deque<Unit>& units() { return units_; }

  // Call after changing master().
  void Invalidate();

  // A piece of gradients(). The pieces of all ranks cover the module's gradient exactly once.
  at::Tensor OwnedGradients() const;

 private:
  void AddUnits(const std::vector<nn::NamedParameter>& parameters);

  const Mesh& mesh_;
  std::deque<Unit> units_;
  std::vector<Slice> slices_, fixed_slices_;
  at::Tensor master_, gradients_, fixed_;
};

}  // namespace vtrain::parallel
