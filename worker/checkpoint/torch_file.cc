#include "worker/checkpoint/torch_file.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include <caffe2/serialize/inline_container.h>

#include "common/progress.h"
#include "common/status.h"
#include "worker/checkpoint/pickled_tensors.h"

namespace vtrain::checkpoint {
namespace {

constexpr std::string_view kZipMagic = "PK\3\4";
// The number that a stream's first pickle holds.
constexpr std::string_view kStreamMagic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

std::string_view TextOf(const at::Tensor& bytes) {
  return {static_cast<const char*>(bytes.data_ptr()), bytes.nbytes()};
}

// Hands out parts of a file as tensors of bytes, copying each at most once.
class Storages {
 public:
  explicit Storages(const MappedFile& file) : file_(file), budget_(kGrowth * file.size + kSlack) {}

  absl::StatusOr<at::Tensor> Map(size_t offset, size_t size, size_t alignment) {
    if (offset > file_.size || size > file_.size - offset) return Damaged("the file is cut short");
    char* start = file_.bytes.get() + offset;
    if (offset % alignment != 0) {
      return Copy(offset, size, [&](void* to) { std::memcpy(to, start, size); });
    }
    return at::from_blob(
        start, {static_cast<int64_t>(size)}, [keep = file_.bytes](void*) {}, Bytes());
  }

  absl::StatusOr<at::Tensor> Copy(size_t offset, size_t size,
                                  const std::function<void(void*)>& fill) {
    at::Tensor& copy = copies_[{offset, size}];
    if (copy.defined()) return copy;
    if (size > budget_) return Damaged("it unpacks to far more than the file's size");
    budget_ -= size;
    copy = at::empty({static_cast<int64_t>(size)}, Bytes());
    if (size > 0) fill(copy.data_ptr());
    progress::Tick();
    return copy;
  }

 private:
  static constexpr size_t kGrowth = 8, kSlack = 1 << 26;
  static at::TensorOptions Bytes() { return at::device(at::kCPU).dtype(at::kByte); }

  const MappedFile& file_;
  size_t budget_;
  std::map<std::pair<size_t, size_t>, at::Tensor> copies_;
};

class MappedAdapter final : public caffe2::serialize::ReadAdapterInterface {
 public:
  explicit MappedAdapter(std::string_view bytes) : bytes_(bytes) {}
  size_t size() const override { return bytes_.size(); }
  size_t read(uint64_t position, void* to, size_t size, const char* /*what*/) const override {
    if (size > 0) std::memset(to, 0, size);  // LibTorch does not always look at the count.
    return position > bytes_.size() ? 0 : bytes_.copy(static_cast<char*>(to), size, position);
  }

 private:
  std::string_view bytes_;
};

// LibTorch's reader only locates the archive's records here. Its unpickler is not used.
absl::StatusOr<NamedTensors> ReadArchive(const MappedFile& file) try {
  caffe2::serialize::PyTorchStreamReader archive(std::make_shared<MappedAdapter>(file.view()));
  Storages storages(file);
  const auto record = [&](const std::string& name, size_t alignment) -> absl::StatusOr<at::Tensor> {
    constexpr size_t kMethodField = 8;
    if (!archive.hasRecord(name)) return Damaged("the archive lacks its data");
    const size_t offset = archive.getRecordOffset(name), size = archive.getRecordSize(name);
    VT_ASSIGN_OR_RETURN(const at::Tensor method,
                        storages.Map(archive.getRecordHeaderOffset(name) + kMethodField, 1, 1));
    if (TextOf(method).front() == 0) return storages.Map(offset, size, alignment);
    return storages.Copy(offset, size, [&](void* to) { archive.getRecord(name, to, size); });
  };
  if (archive.hasRecord("constants.pkl")) {
    return Invalid("is a TorchScript archive; save torch.jit.load(...).state_dict() instead");
  }
  if (!archive.hasRecord("data.pkl")) return Invalid("is an archive that torch.save did not write");
  if (const auto order = record("byteorder", 1); order.ok() && TextOf(*order) != "little") {
    return Invalid("was saved on a big-endian machine");
  }
  VT_ASSIGN_OR_RETURN(const at::Tensor program, record("data.pkl", 1));
  std::string_view bytes = TextOf(program);
  VT_ASSIGN_OR_RETURN(const Pickle pickle, ParsePickle(bytes));
  return CollectTensors(*pickle.root, [&](std::string_view key, size_t alignment) {
    return record(absl::StrCat("data/", key), alignment);
  });
} catch (const c10::Error&) {
  constexpr size_t kLongestTail = 1 << 17;
  const std::string_view tail = file.view().substr(file.size - std::min(file.size, kLongestTail));
  if (tail.find("PK\5\6") == std::string_view::npos) return Damaged("the file is cut short");
  return Damaged("is a zip archive that is damaged, or that torch.save did not write");
}

// Five pickles: a magic number, a version, notes on the machine, the object, and the storages'
// keys. Each storage follows in that order, after its number of elements.
absl::StatusOr<NamedTensors> ReadStream(const MappedFile& file) {
  std::string_view rest = file.view();
  constexpr size_t kMagicWithin = 32;
  if (rest.substr(0, kMagicWithin).find(kStreamMagic) == std::string_view::npos) {
    return Invalid("is a pickle that torch.save did not write, or is cut short");
  }
  for (int i = 0; i < 3; ++i) VT_RETURN_IF_ERROR(ParsePickle(rest).status());
  VT_ASSIGN_OR_RETURN(const Pickle pickle, ParsePickle(rest));
  VT_ASSIGN_OR_RETURN(const Pickle keys, ParsePickle(rest));
  std::map<std::string_view, size_t> element_sizes;
  for (const PickleValue* reference : pickle.persistent) {
    const std::optional<StorageId> id = StorageId::Of(*reference);
    if (id && id->type) element_sizes.emplace(id->key, at::elementSize(*id->type));
  }
  std::map<std::string_view, std::string_view> places;
  for (const PickleValue* key : keys.root->items) {
    const auto element_size = element_sizes.find(key->text);
    if (element_size == element_sizes.end()) return Invalid("holds a storage of an unknown type");
    uint64_t elements = 0;
    if (rest.size() < sizeof elements) return Damaged("the file is cut short");
    std::memcpy(&elements, rest.data(), sizeof elements);
    rest.remove_prefix(sizeof elements);
    if (elements > rest.size() / element_size->second) return Damaged("the file is cut short");
    places[key->text] = rest.substr(0, elements * element_size->second);
    rest.remove_prefix(elements * element_size->second);
  }
  Storages storages(file);
  return CollectTensors(*pickle.root,
                        [&](std::string_view key, size_t alignment) -> absl::StatusOr<at::Tensor> {
                          const auto place = places.find(key);
                          if (place == places.end()) return Damaged("the file lacks its data");
                          return storages.Map(place->second.data() - file.bytes.get(),
                                              place->second.size(), alignment);
                        });
}

}  // namespace

bool MayBeTorchFile(std::string_view bytes) {
  return bytes.starts_with(kZipMagic) || bytes.starts_with('\x80');
}

absl::StatusOr<NamedTensors> ReadTorchFile(const MappedFile& file) {
  return file.view().starts_with(kZipMagic) ? ReadArchive(file) : ReadStream(file);
}

}  // namespace vtrain::checkpoint
