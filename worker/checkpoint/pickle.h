// Parses Python's pickle format into inert data. A pickle is a program that names functions and
// calls them; here a name stays a name, and a call stays a record of its arguments.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace vtrain::checkpoint {

// Values may be shared, and may form cycles.
struct PickleValue {
  enum class Kind { kOther, kInteger, kText, kSequence, kDict, kGlobal, kCall, kPersistent };

  bool IsGlobal(std::string_view in_module, std::string_view name) const {
    return kind == Kind::kGlobal && module == in_module && text == name;
  }

  Kind kind = Kind::kOther;
  int64_t integer = 0;
  std::string_view module;
  // A string, bytes, or a global's name.
  std::string_view text;
  // A sequence's items, a call's arguments, or the fields of a persistent id.
  std::vector<const PickleValue*> items;
  // Keys and values in turn, of a dict or of what a call would have returned.
  std::vector<const PickleValue*> entries;
  const PickleValue* callee = nullptr;
  const PickleValue* state = nullptr;
};

// Its text points into the parsed bytes.
struct Pickle {
  const PickleValue* root = nullptr;
  // References to data outside the pickle, in the order in which they occur.
  std::vector<const PickleValue*> persistent;
  std::unique_ptr<std::deque<PickleValue>> values;
};

// Reads one pickle of protocol 2 to 5 off the front of `bytes`, in bounded time and memory.
absl::StatusOr<Pickle> ParsePickle(std::string_view& bytes);

}  // namespace vtrain::checkpoint
