#include "worker/checkpoint/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include <c10/util/safe_numerics.h>
#include <nlohmann/json.hpp>

#include "common/progress.h"
#include "common/status.h"
#include "worker/checkpoint/lazy_tensors.h"
#include "worker/checkpoint/mapped_file.h"

namespace vtrain::checkpoint {
namespace {

static_assert(std::endian::native == std::endian::little);

using DataType = std::pair<std::string_view, at::ScalarType>;
constexpr std::array<DataType, 10> kDataTypes{{
    {"F64", at::kDouble},
    {"F32", at::kFloat},
    {"F16", at::kHalf},
    {"BF16", at::kBFloat16},
    {"I64", at::kLong},
    {"I32", at::kInt},
    {"I16", at::kShort},
    {"I8", at::kChar},
    {"U8", at::kByte},
    {"BOOL", at::kBool},
}};
constexpr size_t kLengthBytes = sizeof(uint64_t);

absl::StatusOr<at::Tensor> MapTensor(const nlohmann::json& entry, const MappedFile& file,
                                     size_t data_start) {
  const std::string type_name = entry.at("dtype");
  const auto* type = std::ranges::find(kDataTypes, type_name, &DataType::first);
  if (type == kDataTypes.end()) return Invalid("vtrain cannot read the type ", type_name);
  const std::vector<int64_t> shape = entry.at("shape");
  const std::array<uint64_t, 2> range = entry.at("data_offsets");
  uint64_t bytes = at::elementSize(type->second);
  for (const int64_t size : shape) {
    if (size < 0 || c10::mul_overflows(bytes, static_cast<uint64_t>(size), &bytes)) {
      return Damaged("its shape is impossible");
    }
  }
  if (range[1] < range[0] || range[1] - range[0] != bytes) return Damaged("its size is wrong");
  if (range[1] > file.size - data_start) return Damaged("the file is cut short");
  const auto options = at::device(at::kCPU).dtype(type->second);
  char* data = file.bytes.get() + data_start + range[0];
  if ((data_start + range[0]) % at::elementSize(type->second) == 0) {
    return at::from_blob(data, shape, [keep = file.bytes](void*) {}, options);
  }
  at::Tensor aligned = at::empty(shape, options);
  std::memcpy(aligned.data_ptr(), data, bytes);
  return aligned;
}

absl::StatusOr<NamedTensors> Parse(const MappedFile& file) try {
  if (file.view().starts_with("version https://git-lfs")) {
    return Damaged("is a Git LFS pointer; run 'git lfs pull' to get the weights");
  }
  uint64_t length = 0;
  if (file.size >= kLengthBytes) std::memcpy(&length, file.bytes.get(), kLengthBytes);
  if (length == 0 || length > file.size - kLengthBytes) return Damaged("is not a safetensors file");
  const nlohmann::json header = nlohmann::json::parse(file.view().substr(kLengthBytes, length));
  NamedTensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    VT_ASSIGN_OR_RETURN(tensors[name], About(name, MapTensor(entry, file, kLengthBytes + length)));
  }
  return tensors;
} catch (const nlohmann::json::exception&) {
  return Damaged("its safetensors header is damaged");
}

}  // namespace

absl::Status WriteSafetensors(const NamedTensors& tensors, WritableFile& file) {
  return WriteLazily({tensors, [&](const std::string& name) { return tensors.at(name); }}, file);
}

absl::Status WriteLazily(const LazyTensors& tensors, WritableFile& file) {
  nlohmann::json header{{"__metadata__", {{"format", "pt"}}}};
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors.like) {
    const auto* type = std::ranges::find(kDataTypes, tensor.scalar_type(), &DataType::second);
    if (type == kDataTypes.end()) return Invalid(name, ": cannot be stored as safetensors");
    header[name] = {{"dtype", type->first},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string text = header.dump();
  text.append(-text.size() % kLengthBytes, ' ');  // Aligns the data.
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(uint64_t{text.size()});
  VT_RETURN_IF_ERROR(file.Append(std::string(length.data(), length.size()) + text));
  for (const auto& [name, like] : tensors.like) {
    VT_ASSIGN_OR_RETURN(const at::Tensor tensor, tensors.make(name));
    const at::Tensor host = tensor.detach().cpu().to(like.scalar_type()).contiguous();
    VT_RETURN_IF_ERROR(file.Append({static_cast<const char*>(host.data_ptr()), host.nbytes()}));
    progress::Tick();
  }
  return file.Sync();
}

absl::StatusOr<NamedTensors> ReadSafetensors(const std::filesystem::path& path) {
  VT_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  return About(path.string(), Parse(file));
}

}  // namespace vtrain::checkpoint
