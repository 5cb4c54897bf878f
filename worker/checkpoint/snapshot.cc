#include "worker/checkpoint/snapshot.h"

#include <algorithm>

#include <absl/strings/numbers.h>

#include "common/progress.h"
#include "common/status.h"

namespace vtrain::checkpoint {

std::string SliceName(const std::string& name, int64_t begin) {
  return absl::StrCat(name, "@", begin);
}

absl::Status Snapshot::Part::Read(const std::string& kind, const std::string& name, int64_t begin,
                                  const at::Tensor& to) const {
  if (!tensors.contains(kind)) return Invalid("it has no ", kind, " tensors");
  const NamedTensors& stored = tensors.at(kind);
  int64_t filled = 0;
  const auto take = [&](const at::Tensor& piece, int64_t start) {
    const int64_t first = std::max(start, begin);
    const int64_t count = std::min(start + piece.numel(), begin + to.numel()) - first;
    if (count <= 0) return;
    to.narrow(0, first - begin, count).copy_(piece.flatten().narrow(0, first - start, count));
    filled += count;
    progress::Tick();
  };
  if (const auto whole = stored.find(name); whole != stored.end()) take(whole->second, 0);
  const std::string prefix = name + "@";
  for (auto it = stored.lower_bound(prefix); it != stored.end() && it->first.starts_with(prefix);
       ++it) {
    int64_t start = 0;
    if (absl::SimpleAtoi(it->first.substr(prefix.size()), &start)) take(it->second, start);
  }
  return filled == to.numel() ? absl::OkStatus() : Damaged("it lacks some ", kind, " of ", name);
}

absl::StatusOr<NamedTensors> Snapshot::Part::Assemble(const std::string& kind) const {
  NamedTensors all;
  for (const auto& [name, shape] : shapes) {
    if (tensors.contains(kind) && tensors.at(kind).contains(name)) {
      all[name] = tensors.at(kind).at(name);
      continue;
    }
    all[name] = at::empty(shape, at::device(at::kCPU).dtype(at::kFloat));
    VT_RETURN_IF_ERROR(Read(kind, name, 0, all[name].view(-1)));
  }
  return all;
}

}  // namespace vtrain::checkpoint
