#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace vtrain::text {

struct TokenHash : std::hash<std::string_view> {
  using is_transparent = void;
};

// Not Abseil's map: its layout in the fuzzers' build differs from that in its library.
using TokenIds = std::unordered_map<std::string, int64_t, TokenHash, std::equal_to<>>;

inline std::optional<int64_t> IdIn(const TokenIds& ids, std::string_view token) {
  const auto found = ids.find(token);
  if (found == ids.end()) return std::nullopt;
  return found->second;
}

// A vocabulary, and the way to spell a word with it.
class Model {
 public:
  virtual ~Model() = default;

  virtual int64_t size() const = 0;
  virtual std::optional<int64_t> Find(std::string_view token) const = 0;
  // The tokens in the order of their ids, or none if their text does not spell the words.
  virtual std::vector<std::string> Spellings() const { return {}; }
  // Appends to `ids`. `word` is valid UTF-8.
  virtual void Encode(std::string_view word, std::vector<int64_t>& ids) const = 0;
};

}  // namespace vtrain::text
