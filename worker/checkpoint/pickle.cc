#include "worker/checkpoint/pickle.h"

#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include "common/status.h"

namespace vtrain::checkpoint {
namespace {

using Kind = PickleValue::Kind;

// A state dict needs about 15 values and 35 instructions for each tensor.
constexpr size_t kMaxValues = 1 << 23;
constexpr size_t kMaxSteps = 1 << 25;

// Python's pickletools module describes each.
enum Opcode : uint8_t {
  // clang-format off
  kMark = '(', kStop = '.', kPop = '0', kPopMark = '1', kDup = '2', kFloat = 'F', kInt = 'I',
  kBinInt = 'J', kBinInt1 = 'K', kLong = 'L', kBinInt2 = 'M', kNone = 'N', kBinPersId = 'Q',
  kReduce = 'R', kBinString = 'T', kShortBinString = 'U', kBinUnicode = 'X', kAppend = 'a',
  kBuild = 'b', kGlobal = 'c', kDict = 'd', kEmptyDict = '}', kAppends = 'e', kBinGet = 'h',
  kInst = 'i', kLongBinGet = 'j', kList = 'l', kEmptyList = ']', kObj = 'o', kBinPut = 'q',
  kLongBinPut = 'r', kSetItem = 's', kTuple = 't', kEmptyTuple = ')', kSetItems = 'u',
  kBinFloat = 'G', kBinBytes = 'B', kShortBinBytes = 'C', kProto = 0x80, kNewObj = 0x81,
  kExt1 = 0x82, kExt2 = 0x83, kExt4 = 0x84, kTuple1 = 0x85, kTuple2 = 0x86, kTuple3 = 0x87,
  kNewTrue = 0x88, kNewFalse = 0x89, kLong1 = 0x8a, kLong4 = 0x8b, kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d, kBinBytes8 = 0x8e, kEmptySet = 0x8f, kAddItems = 0x90, kFrozenSet = 0x91,
  kNewObjEx = 0x92, kStackGlobal = 0x93, kMemoize = 0x94, kFrame = 0x95, kByteArray8 = 0x96,
  // clang-format on
};

void Expect(bool holds, const char* problem = "its pickle is damaged") {
  if (!holds) throw std::invalid_argument(problem);
}

class Parser {
 public:
  explicit Parser(std::string_view& bytes) : bytes_(bytes) {
    pickle_.values = std::make_unique<std::deque<PickleValue>>();
  }

  Pickle Run() {
    for (uint8_t code = Unsigned(1); code != kStop; code = Unsigned(1)) {
      Spend(1);
      Expect(Scalar(code) || Container(code) || Object(code) || Bookkeeping(code));
    }
    pickle_.root = Pop();
    return std::move(pickle_);
  }

 private:
  using Values = std::vector<const PickleValue*>;

  // Each of these four returns whether the instruction is one of its own.
  bool Scalar(uint8_t code) {
    switch (code) {
        // clang-format off
      case kNone: PushOther(0); break;
      case kBinFloat: PushOther(8); break;
      case kFloat: Line(); PushOther(0); break;
      case kExt1: case kExt2: case kExt4: PushOther(1U << (code - kExt1)); break;
      case kNewFalse: PushInteger(0); break;
      case kNewTrue: PushInteger(1); break;
      case kBinInt1: PushInteger(Unsigned(1)); break;
      case kBinInt2: PushInteger(Unsigned(2)); break;
      case kBinInt: PushSigned(4); break;
      case kLong1: PushSigned(Unsigned(1)); break;
      case kLong4: PushSigned(Unsigned(4)); break;
      case kInt: case kLong: PushDecimal(Line()); break;
      case kShortBinString: case kShortBinBytes: case kShortBinUnicode: PushText(1); break;
      case kBinString: case kBinBytes: case kBinUnicode: PushText(4); break;
      case kBinUnicode8: case kBinBytes8: case kByteArray8: PushText(8); break;
      default: return false;
        // clang-format on
    }
    return true;
  }

  bool Container(uint8_t code) {
    switch (code) {
        // clang-format off
      case kEmptyTuple: case kEmptyList: case kEmptySet: Push(Kind::kSequence); break;
      case kTuple1: case kTuple2: case kTuple3: PushSequence(PopLast(code - kTuple1 + 1)); break;
      case kTuple: case kList: case kFrozenSet: PushSequence(PopToMark()); break;
      case kAppend: Append(PopLast(1)); break;
      case kAppends: case kAddItems: Append(PopToMark()); break;
      case kEmptyDict: Push(Kind::kDict); break;
      case kSetItem: SetItems(PopLast(2)); break;
      case kSetItems: SetItems(PopToMark()); break;
      // clang-format on
      case kDict: {
        const Values entries = PopToMark();
        Push(Kind::kDict);
        SetItems(entries);
        break;
      }
      default:
        return false;
    }
    return true;
  }

  bool Object(uint8_t code) {
    if (code == kGlobal) {
      const std::string_view module = Line();
      PushGlobal(module, Line());
    } else if (code == kStackGlobal) {
      const Values names = PopLast(2);
      PushGlobal(names[0]->text, names[1]->text);
    } else if (code == kReduce || code == kNewObj || code == kNewObjEx) {
      const Values call = PopLast(code == kNewObjEx ? 3 : 2);
      PushCopy(Kind::kCall, *call[1]).callee = call[0];
    } else if (code == kInst || code == kObj) {  // Python 2's classic classes.
      for (int i = 0; code == kInst && i < 2; ++i) Line();
      PopToMark();
      PushOther(0);
    } else if (code == kBuild) {
      const PickleValue* state = Pop();
      Top()->state = state;
    } else if (code == kBinPersId) {
      pickle_.persistent.push_back(&PushCopy(Kind::kPersistent, *Pop()));
    } else {
      return false;
    }
    return true;
  }

  bool Bookkeeping(uint8_t code) {
    switch (code) {
        // clang-format off
      case kProto: Expect(Unsigned(1) <= 5, "its pickle's protocol is newer than 5"); break;
      case kFrame: Take(8); break;
      case kMark: marks_.push_back(stack_.size()); break;
      case kPop: Pop(); break;
      case kPopMark: PopToMark(); break;
      case kDup: stack_.push_back(Top()); break;
      case kMemoize: Remember(memo_.size()); break;
      case kBinPut: Remember(Unsigned(1)); break;
      case kLongBinPut: Remember(Unsigned(4)); break;
      case kBinGet: Recall(Unsigned(1)); break;
      case kLongBinGet: Recall(Unsigned(4)); break;
      default: return false;
        // clang-format on
    }
    return true;
  }

  void Spend(size_t steps) {
    steps_ += steps;
    Expect(steps_ <= kMaxSteps && pickle_.values->size() <= kMaxValues,
           "its pickle holds millions of objects; save the weights alone");
  }

  std::string_view Take(size_t size) {
    Expect(size <= bytes_.size(), "the file is cut short");
    const std::string_view taken = bytes_.substr(0, size);
    bytes_.remove_prefix(size);
    return taken;
  }
  std::string_view Line() {
    const std::string_view line = Take(bytes_.find('\n'));
    Take(1);
    return line;
  }
  uint64_t Unsigned(size_t size) {
    uint64_t value = 0;
    std::memcpy(&value, Take(size).data(), size);
    return value;
  }

  PickleValue& Push(Kind kind) {
    stack_.push_back(&pickle_.values->emplace_back(PickleValue{.kind = kind}));
    return *stack_.back();
  }
  void PushOther(size_t size) {
    Take(size);
    Push(Kind::kOther);
  }
  void PushInteger(int64_t value) { Push(Kind::kInteger).integer = value; }
  void PushSigned(size_t size) {
    if (size > sizeof(int64_t)) return PushOther(size);
    const int unused_bits = size == 0 ? 0 : 64 - 8 * size;
    PushInteger(static_cast<int64_t>(Unsigned(size) << unused_bits) >> unused_bits);
  }
  void PushDecimal(std::string_view text) {
    int64_t value = 0;
    absl::SimpleAtoi(absl::StripSuffix(text, "L"), &value) ? PushInteger(value) : PushOther(0);
  }
  void PushText(size_t length_bytes) { Push(Kind::kText).text = Take(Unsigned(length_bytes)); }
  void PushSequence(Values items) { Push(Kind::kSequence).items = std::move(items); }
  void PushGlobal(std::string_view module, std::string_view name) {
    PickleValue& global = Push(Kind::kGlobal);
    global.module = module;
    global.text = name;
  }
  PickleValue& PushCopy(Kind kind, const PickleValue& sequence) {
    Spend(sequence.items.size());
    PickleValue& value = Push(kind);
    value.items = sequence.items;
    return value;
  }

  size_t Depth() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }
  PickleValue* Top() const {
    Expect(Depth() > 0);
    return stack_.back();
  }
  const PickleValue* Pop() { return PopLast(1).front(); }
  Values PopLast(size_t count) {
    Expect(count <= Depth());
    Values values(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }
  Values PopToMark() {
    Expect(!marks_.empty());
    Values values = PopLast(Depth());
    marks_.pop_back();
    return values;
  }

  // What is appended to an object of some class is dropped, since its items are its arguments.
  void Append(const Values& more) {
    Values& items = Top()->items;
    if (Top()->kind == Kind::kSequence) items.insert(items.end(), more.begin(), more.end());
  }
  void SetItems(const Values& more) {
    Expect(more.size() % 2 == 0);
    Values& entries = Top()->entries;
    entries.insert(entries.end(), more.begin(), more.end());
  }

  // Python numbers its memo in order, so a vector serves.
  void Remember(size_t index) {
    Expect(index <= memo_.size() + 1);
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = Top();
  }
  void Recall(size_t index) {
    Expect(index < memo_.size() && memo_[index] != nullptr);
    stack_.push_back(memo_[index]);
  }

  std::string_view& bytes_;
  Pickle pickle_;
  std::vector<PickleValue*> stack_, memo_;
  std::vector<size_t> marks_;
  size_t steps_ = 0;
};

}  // namespace

absl::StatusOr<Pickle> ParsePickle(std::string_view& bytes) try {
  return Parser(bytes).Run();
} catch (const std::invalid_argument& error) {
  return Damaged(error.what());
}

}  // namespace vtrain::checkpoint
