#include "worker/parallel/sharded_module.h"

#include <algorithm>

namespace vtrain::parallel {
namespace {

// 25 MB, as in PyTorch's DDP. Small models get a few buckets all the same, to have some overlap.
constexpr int64_t kBucketValues = 25 << 18;
constexpr int64_t kMinBuckets = 8;

// Lists the pieces of this rank's share, which lies at `offset` in its buffer.
void AddSlices(const FlatParameters& flat, int64_t offset,
               std::vector<ShardedModule::Slice>& slices) {
  const int64_t first = flat.share_begin();
  for (const auto& [named, start] : flat.slots()) {
    const int64_t begin = std::max(start, first);
    const int64_t end = std::min(start + named.parameter->size(), first + flat.share_size());
    if (begin < end) slices.push_back({named, begin - start, end - begin, offset + begin - first});
  }
}

int64_t GradientValues(const nn::NamedParameter& named) {
  return named.parameter->fixed ? 0 : named.parameter->size();
}

}  // namespace

ShardedModule::ShardedModule(nn::Module& module, const Mesh& mesh, at::Device device)
    : mesh_(mesh) {
  AddUnits(module.Parameters());
  int64_t size = 0, fixed_size = 0;
  for (const Unit& unit : units_) {
    size += unit.learned().share_size();
    fixed_size += unit.fixed().share_size();
  }
  master_ = at::zeros({size}, at::device(device).dtype(at::kFloat));
  gradients_ = at::zeros_like(master_);
  fixed_ = at::zeros({fixed_size}, at::device(device).dtype(mesh.options.compute_type));
  int64_t offset = 0, fixed_offset = 0;
  for (Unit& unit : units_) {
    const int64_t share = unit.learned().share_size(), fixed_share = unit.fixed().share_size();
    unit.Bind(master_.narrow(0, offset, share), gradients_.narrow(0, offset, share),
              fixed_.narrow(0, fixed_offset, fixed_share));
    AddSlices(unit.learned(), offset, slices_);
    AddSlices(unit.fixed(), fixed_offset, fixed_slices_);
    offset += share;
    fixed_offset += fixed_share;
  }
}

void ShardedModule::AddUnits(const std::vector<nn::NamedParameter>& parameters) {
  int64_t total = 0;
  for (const nn::NamedParameter& named : parameters) total += GradientValues(named);
  // Resident blocks share a unit until it is worth a collective of its own.
  const bool resident = !mesh_.options.shard_parameters;
  const int64_t full = resident ? std::min(kBucketValues, total / kMinBuckets) : 0;
  std::vector<std::vector<nn::NamedParameter>> members(1);
  int64_t filled = full;
  for (const nn::NamedParameter& named : parameters) {
    if (named.block == nullptr) {
      members.front().push_back(named);
      continue;
    }
    const bool continues = members.size() > 1 && members.back().back().block == named.block;
    if (!continues && filled >= full) {
      members.emplace_back();
      filled = 0;
    }
    members.back().push_back(named);
    filled += GradientValues(named);
  }
  for (const auto& own : members) units_.emplace_back(own, mesh_, resident || units_.empty());
}

void ShardedModule::Invalidate() {
  for (Unit& unit : units_) unit.Invalidate();
}

at::Tensor ShardedModule::OwnedGradients() const {
  if (!mesh_.replicas) return gradients_;
  return gradients_.tensor_split(mesh_.replicas->size())[mesh_.replicas->rank()];
}

}  // namespace vtrain::parallel
