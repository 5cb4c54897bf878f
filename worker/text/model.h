#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace vtrain::text {

// A vocabulary, and the way to spell a word with it.
class Model {
 public:
  virtual ~Model() = default;

  virtual int64_t size() const = 0;
  virtual std::optional<int64_t> Find(std::string_view token) const = 0;
  // Appends to `ids`. `word` is valid UTF-8.
  virtual void Encode(std::string_view word, std::vector<int64_t>& ids) const = 0;
};

}  // namespace vtrain::text
