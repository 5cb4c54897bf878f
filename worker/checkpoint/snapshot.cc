#include "worker/checkpoint/snapshot.h"

#include <algorithm>

#include <absl/strings/numbers.h>

#include "common/progress.h"
#include "common/status.h"
#include "worker/checkpoint/lazy_tensors.h"

namespace vtrain::checkpoint {
namespace {

bool HoldsWhole(const Snapshot::Part& part, const std::string& kind, const std::string& name) {
  return part.tensors.contains(kind) && part.tensors.at(kind).contains(name);
}

absl::StatusOr<at::Tensor> Whole(const Snapshot::Part& part, const std::string& kind,
                                 const std::string& name) {
  if (HoldsWhole(part, kBuffers, name)) return part.tensors.at(kBuffers).at(name);
  if (HoldsWhole(part, kind, name)) return part.tensors.at(kind).at(name);
  at::Tensor whole = at::empty(part.shapes.at(name), at::device(at::kCPU).dtype(at::kFloat));
  VT_RETURN_IF_ERROR(part.Read(kind, name, 0, whole.view(-1)));
  return whole;
}

}  // namespace

std::string SliceName(const std::string& name, int64_t begin) {
  return absl::StrCat(name, "@", begin);
}

absl::Status Snapshot::Part::CheckKind(const std::string& kind) const {
  return tensors.contains(kind) ? absl::OkStatus() : Invalid("it has no ", kind, " tensors");
}

at::Tensor Snapshot::Part::Like(const std::string& name) const {
  return at::zeros({}, at::device(at::kCPU).dtype(at::kFloat)).expand(shapes.at(name));
}

absl::Status Snapshot::Part::Read(const std::string& kind, const std::string& name, int64_t begin,
                                  const at::Tensor& to) const {
  VT_RETURN_IF_ERROR(CheckKind(kind));
  const NamedTensors& stored = tensors.at(HoldsWhole(*this, kBuffers, name) ? kBuffers : kind);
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
    VT_ASSIGN_OR_RETURN(all[name], Whole(*this, kind, name));
  }
  return all;
}

absl::StatusOr<NamedTensors> Snapshot::Part::AssembleOnDisk(
    const std::string& kind, FileSystem& files, const std::filesystem::path& scratch) const {
  NamedTensors all;
  LazyTensors sliced{.make = [&](const std::string& name) { return Whole(*this, kind, name); }};
  for (const auto& [name, shape] : shapes) {
    if (HoldsWhole(*this, kind, name) || HoldsWhole(*this, kBuffers, name)) {
      VT_ASSIGN_OR_RETURN(all[name], Whole(*this, kind, name));
    } else {
      sliced.like[name] = Like(name);
    }
  }
  if (sliced.like.empty()) return all;
  VT_ASSIGN_OR_RETURN(const auto file, files.Open(scratch, FileSystem::Mode::kReplace));
  const absl::Status written = WriteLazily(sliced, *file);
  absl::StatusOr<NamedTensors> mapped = written.ok() ? ReadSafetensors(scratch) : written;
  const absl::Status removed = files.RemoveAll(scratch);
  VT_RETURN_IF_ERROR(mapped.status());
  VT_RETURN_IF_ERROR(removed);
  all.merge(*mapped);
  return all;
}

}  // namespace vtrain::checkpoint
