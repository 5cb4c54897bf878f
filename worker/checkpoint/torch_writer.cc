#include "worker/checkpoint/torch_writer.h"

#include <array>
#include <bit>
#include <string>
#include <string_view>

#include <c10/util/strides.h>
#include <caffe2/serialize/inline_container.h>

#include "common/progress.h"
#include "common/status.h"

namespace vtrain::checkpoint {
namespace {

// Pieces of a pickle of protocol 2. Each leaves one value on the stack.

template <typename Number>
std::string BytesOf(Number number) {
  const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  return {bytes.data(), bytes.size()};
}

std::string Integer(int64_t value) { return "\x8a\x08" + BytesOf(value); }

std::string Text(std::string_view text) {
  return absl::StrCat("X", BytesOf(static_cast<uint32_t>(text.size())), text);
}

std::string Global(std::string_view module, std::string_view name) {
  return absl::StrCat("c", module, "\n", name, "\n");
}

std::string Tuple(std::string_view members) { return absl::StrCat("(", members, "t"); }

std::string Call(std::string_view function, std::string_view arguments) {
  return absl::StrCat(function, Tuple(arguments), "R");
}

std::string Integers(at::IntArrayRef values) {
  std::string members;
  for (const int64_t value : values) members += Integer(value);
  return Tuple(members);
}

// A contiguous tensor, whose bytes are the archive's record of that number.
std::string Tensor(const at::Tensor& like, int64_t record) {
  constexpr const char* kFalse = "\x89";
  const std::string type = absl::StrCat(c10::toString(like.scalar_type()), "Storage");
  const std::string storage_id =
      Tuple(absl::StrCat(Text("storage"), Global("torch", type), Text(absl::StrCat(record)),
                         Text("cpu"), Integer(like.numel())));
  return Call(Global("torch._utils", "_rebuild_tensor_v2"),
              absl::StrCat(storage_id, "Q", Integer(0), Integers(like.sizes()),
                           Integers(c10::contiguous_strides(like.sizes())), kFalse,
                           Call(Global("collections", "OrderedDict"), "")));
}

std::string Dictionary(std::string_view items) { return absl::StrCat("}(", items, "u"); }

std::string Tensors(const NamedTensors& tensors) {
  std::string items;
  for (int64_t record = 0; const auto& [name, like] : tensors) {
    absl::StrAppend(&items, Text(name), Tensor(like, record++));
  }
  return Dictionary(items);
}

std::string Pickle(const NamedTensors& tensors, const Wrapping& wrapping) {
  std::string value = Tensors(tensors);
  if (!wrapping.entry.empty()) {
    value =
        Dictionary(absl::StrCat(Text(wrapping.entry), value, Text(wrapping.counter), Integer(0)));
  }
  return absl::StrCat("\x80\x02", value, ".");
}

}  // namespace

absl::Status WriteTorchFile(const LazyTensors& tensors, WritableFile& file,
                            const Wrapping& wrapping) {
  absl::Status appended;
  // LibTorch's writer is told of no failure, since its destructor would then throw.
  caffe2::serialize::PyTorchStreamWriter archive([&](const void* bytes, size_t size) {
    if (appended.ok()) appended = file.Append({static_cast<const char*>(bytes), size});
    return size;
  });
  const std::string pickle = Pickle(tensors.like, wrapping);
  archive.writeRecord("data.pkl", pickle.data(), pickle.size());
  for (int64_t record = 0; const auto& [name, like] : tensors.like) {
    VT_ASSIGN_OR_RETURN(const at::Tensor tensor, tensors.make(name));
    const at::Tensor host = tensor.detach().cpu().to(like.scalar_type()).contiguous();
    archive.writeRecord(absl::StrCat("data/", record++), host.data_ptr(), host.nbytes());
    VT_RETURN_IF_ERROR(appended);
    progress::Tick();
  }
  archive.writeEndOfFile();
  VT_RETURN_IF_ERROR(appended);
  return file.Sync();
}

}  // namespace vtrain::checkpoint
