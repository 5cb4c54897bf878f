#include "worker/checkpoint/pickled_tensors.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include <c10/util/safe_numerics.h>

#include "common/status.h"
#include "common/text.h"

namespace vtrain::checkpoint {
namespace {

using Kind = PickleValue::Kind;
using Values = std::span<const PickleValue* const>;

constexpr size_t kMaxDepth = 64;
constexpr size_t kMaxVisits = 1 << 24;
constexpr size_t kMaxTensors = 1 << 19;
constexpr size_t kMaxNameBytes = 512;
constexpr size_t kMaxDimensions = 16;
// A stride of zero lets a few bytes stand for any number of elements.
constexpr uint64_t kMaxExpandedElements = 1 << 26;

struct TypeName {
  std::string_view storage_class;
  std::string_view dtype;
  at::ScalarType type;
};
constexpr std::array<TypeName, 21> kTypes{{
    {"DoubleStorage", "float64", at::kDouble},
    {"FloatStorage", "float32", at::kFloat},
    {"HalfStorage", "float16", at::kHalf},
    {"BFloat16Storage", "bfloat16", at::kBFloat16},
    {"LongStorage", "int64", at::kLong},
    {"IntStorage", "int32", at::kInt},
    {"ShortStorage", "int16", at::kShort},
    {"CharStorage", "int8", at::kChar},
    {"ByteStorage", "uint8", at::kByte},
    {"UntypedStorage", "uint8", at::kByte},
    {"BoolStorage", "bool", at::kBool},
    {"ComplexFloatStorage", "complex64", at::kComplexFloat},
    {"ComplexDoubleStorage", "complex128", at::kComplexDouble},
    {"", "float8_e4m3fn", at::kFloat8_e4m3fn},
    {"", "float8_e4m3fnuz", at::kFloat8_e4m3fnuz},
    {"", "float8_e5m2", at::kFloat8_e5m2},
    {"", "float8_e5m2fnuz", at::kFloat8_e5m2fnuz},
    {"", "float8_e8m0fnu", at::kFloat8_e8m0fnu},
    {"", "uint16", at::kUInt16},
    {"", "uint32", at::kUInt32},
    {"", "uint64", at::kUInt64},
}};

bool IsOfTorch(const PickleValue& value) {
  return value.kind == Kind::kGlobal &&
         (value.module == "torch" || value.module.starts_with("torch."));
}

std::optional<at::ScalarType> TypeOf(const PickleValue& global, std::string_view TypeName::* name) {
  const auto* found = std::ranges::find(kTypes, global.text, name);
  if (!IsOfTorch(global) || global.text.empty() || found == kTypes.end()) return std::nullopt;
  return found->type;
}

bool IsCount(const PickleValue* value) {
  return value->kind == Kind::kInteger && value->integer >= 0;
}

// The storage, the offset, the sizes and the strides; then what only some versions have.
struct TensorRecord {
  Values fields;
  const PickleValue* dtype = nullptr;
};

Values StateOf(const PickleValue& value) {
  return value.state != nullptr ? value.state->items : Values();
}

// Looks through Parameters and subclasses of Tensor, which wrap a tensor.
std::optional<TensorRecord> FindRecord(const PickleValue& value, int wrappers = 4) {
  if (value.kind != Kind::kCall) return std::nullopt;
  const PickleValue* callee = value.callee;
  Values arguments = value.items;
  if (IsOfTorch(*callee) && callee->text.starts_with("_rebuild_from_type") &&
      arguments.size() > 2) {
    callee = arguments[0];
    arguments = arguments[2]->items;
  }
  if (!IsOfTorch(*callee)) return std::nullopt;
  if (arguments.empty()) arguments = StateOf(value);  // As before PyTorch 0.4.
  const std::string_view name = callee->text;
  if (name == "Parameter" || name == "Variable" || name.starts_with("_rebuild_parameter")) {
    if (arguments.empty() || wrappers == 0) return std::nullopt;
    return FindRecord(*arguments[0], wrappers - 1);
  }
  const bool typed = name == "_rebuild_tensor_v3";
  const bool plain =
      name == "_rebuild_tensor" || name == "_rebuild_tensor_v2" || name.ends_with("Tensor");
  const size_t flags = typed ? 7 : 6;
  if (!(typed || plain) || arguments.size() < (typed ? 7 : 4)) return std::nullopt;
  // Lazily negated or conjugated: the stored numbers are not the tensor's.
  if (arguments.size() > flags && !arguments[flags]->entries.empty()) return std::nullopt;
  return TensorRecord{arguments, typed ? arguments[6] : nullptr};
}

absl::StatusOr<std::vector<int64_t>> Counts(const PickleValue& sequence) {
  if (sequence.kind != Kind::kSequence || sequence.items.size() > kMaxDimensions ||
      !std::ranges::all_of(sequence.items, IsCount)) {
    return Damaged("its shape is impossible");
  }
  std::vector<int64_t> counts(sequence.items.size());
  std::ranges::transform(sequence.items, counts.begin(), &PickleValue::integer);
  return counts;
}

absl::StatusOr<at::Tensor> View(const at::Tensor& bytes, at::ScalarType type, uint64_t offset,
                                Values fields) {
  VT_ASSIGN_OR_RETURN(const std::vector<int64_t> sizes, Counts(*fields[2]));
  VT_ASSIGN_OR_RETURN(const std::vector<int64_t> strides, Counts(*fields[3]));
  if (sizes.size() != strides.size()) return Damaged("its shape is impossible");
  const uint64_t available = bytes.nbytes() / at::elementSize(type);
  uint64_t elements = 1, last = offset;
  bool overflows = false;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const uint64_t size = std::max<int64_t>(sizes[i], 1);
    uint64_t reach = 0;
    overflows = overflows || c10::mul_overflows(elements, size, &elements) ||
                c10::mul_overflows(size - 1, static_cast<uint64_t>(strides[i]), &reach) ||
                c10::add_overflows(last, reach, &last);
  }
  if (overflows || elements > std::max(available, kMaxExpandedElements)) {
    return Damaged("its shape is impossible");
  }
  const auto options = at::device(at::kCPU).dtype(type);
  if (std::ranges::count(sizes, 0) > 0) return at::empty(sizes, options);
  if (last >= available) return Damaged("it reaches outside its storage");
  char* first = static_cast<char*>(bytes.data_ptr()) + offset * at::elementSize(type);
  return at::from_blob(first, sizes, strides, [bytes](void*) {}, options);
}

bool IsModule(const PickleValue& value) {
  return value.kind == Kind::kCall && value.state != nullptr &&
         std::ranges::count(value.state->entries, "_parameters", &PickleValue::text) > 0;
}

class Collector {
 public:
  explicit Collector(const StorageReader& storage) : storage_(storage) {}

  absl::StatusOr<NamedTensors> Run(const PickleValue& root) {
    VT_RETURN_IF_ERROR(Visit(root));
    if (!tensors_.empty()) return std::move(tensors_);
    if (std::ranges::none_of(objects_, [](const PickleValue* value) { return IsModule(*value); })) {
      return Invalid("holds no tensors");
    }
    return Invalid(
        "holds a whole pickled module, which only its own code can rebuild; save its "
        "state_dict() instead");
  }

 private:
  absl::Status Visit(const PickleValue& value) {
    if (++visits_ > kMaxVisits) return Damaged("its pickle holds millions of entries");
    if (const std::optional<TensorRecord> record = FindRecord(value)) return Add(*record);
    if (value.items.empty() && value.entries.empty() && value.state == nullptr)
      return absl::OkStatus();
    if (std::ranges::count(path_, &value) > 0) return absl::OkStatus();  // It holds itself.
    if (path_.size() == kMaxDepth) return Damaged("its pickle is nested too deeply");
    path_.push_back(&value);
    VT_RETURN_IF_ERROR(VisitInside(value));
    path_.pop_back();
    return absl::OkStatus();
  }

  absl::Status VisitInside(const PickleValue& value) {
    constexpr size_t kObjectsKept = 16;
    for (size_t i = 0; value.kind == Kind::kSequence && i < value.items.size(); ++i) {
      VT_RETURN_IF_ERROR(VisitUnder(std::to_string(i), *value.items[i]));
    }
    for (size_t i = 0; i < value.entries.size(); i += 2) {
      VT_RETURN_IF_ERROR(VisitEntry(Values(value.entries).subspan(i, 2)));
    }
    if (value.kind != Kind::kCall) return absl::OkStatus();
    if (objects_.size() < kObjectsKept) objects_.push_back(&value);
    // Python 2 gave an OrderedDict its entries as a list of pairs.
    if (value.callee->IsGlobal("collections", "OrderedDict") && !value.items.empty()) {
      for (const PickleValue* pair : value.items[0]->items)
        VT_RETURN_IF_ERROR(VisitEntry(pair->items));
    }
    return absl::OkStatus();
  }

  absl::Status VisitEntry(Values pair) {
    if (pair.size() != 2) return Damaged("its pickle is damaged");
    const PickleValue& key = *pair[0];
    if (key.kind == Kind::kInteger) return VisitUnder(std::to_string(key.integer), *pair[1]);
    if (key.kind == Kind::kText) return VisitUnder(key.text, *pair[1]);
    return Visit({});  // It has no name, but still counts.
  }

  absl::Status VisitUnder(std::string_view key, const PickleValue& value) {
    const size_t before = name_.size();
    absl::StrAppend(&name_, before == 0 ? "" : ".", key.substr(0, kMaxNameBytes + 1));
    const absl::Status status = Visit(value);
    name_.resize(before);
    return status;
  }

  absl::Status Add(const TensorRecord& record) {
    if (name_.size() > kMaxNameBytes) return Damaged("a tensor's name is too long");
    if (tensors_.size() == kMaxTensors) return Damaged("holds too many tensors");
    const std::string name = name_.empty() ? "tensor" : Printable(name_);
    const std::optional<StorageId> id = StorageId::Of(*record.fields[0]);
    if (!id || !IsCount(record.fields[1])) return Damaged(name, ": its record is damaged");
    const auto type = record.dtype != nullptr ? TypeOf(*record.dtype, &TypeName::dtype) : id->type;
    if (!type) return Invalid(name, ": vtrain cannot read its type");
    VT_ASSIGN_OR_RETURN(const at::Tensor bytes,
                        About(name, storage_(id->key, at::elementSize(*type))));
    const uint64_t offset = static_cast<uint64_t>(id->first_element) + record.fields[1]->integer;
    VT_ASSIGN_OR_RETURN(const at::Tensor tensor,
                        About(name, View(bytes, *type, offset, record.fields)));
    if (!tensors_.emplace(name, tensor).second) return Invalid("two tensors are named ", name);
    return absl::OkStatus();
  }

  const StorageReader& storage_;
  NamedTensors tensors_;
  std::string name_;
  std::vector<const PickleValue*> path_, objects_;
  size_t visits_ = 0;
};

}  // namespace

// The fields are "storage", its class, its key, its device, its size and, in a stream, its view.
std::optional<StorageId> StorageId::Of(const PickleValue& id) {
  const Values fields = id.items;
  if (id.kind != Kind::kPersistent || fields.size() < 5 || fields[0]->text != "storage" ||
      fields[2]->kind != Kind::kText || fields[2]->text.size() > kMaxNameBytes) {
    return std::nullopt;
  }
  StorageId storage{fields[2]->text, TypeOf(*fields[1], &TypeName::storage_class)};
  if (fields.size() > 5 && fields[5]->items.size() == 3) {
    if (!IsCount(fields[5]->items[1])) return std::nullopt;
    storage.first_element = fields[5]->items[1]->integer;
  }
  return storage;
}

absl::StatusOr<NamedTensors> CollectTensors(const PickleValue& root, const StorageReader& storage) {
  return Collector(storage).Run(root);
}

}  // namespace vtrain::checkpoint
