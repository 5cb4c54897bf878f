#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "worker/text/span.h"

namespace vtrain::text {

// Tokens such as `</s>`, which are found whole before the model sees the text.
class AddedTokens {
 public:
  struct Token {
    std::string text;
    int64_t id = 0;
    bool special = false;
    bool whole_word = false;
    // Whether it swallows the whitespace on either side.
    bool strips_left = false, strips_right = false;
  };

  void Add(Token token);

  // Appends the tokens in `span` to `ids`, and calls `between` in turn with each stretch around
  // them that is not empty. Without `finds_special`, special tokens are text like any other.
  void Split(const Span& span, bool finds_special, std::vector<int64_t>& ids,
             const std::function<void(Span)>& between) const;

 private:
  const Token* LongestAtStart(std::string_view text) const;

  std::array<std::vector<Token>, 256> by_first_byte_;
};

}  // namespace vtrain::text
