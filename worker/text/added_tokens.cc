#include "worker/text/added_tokens.h"

#include <algorithm>
#include <utility>

#include <unicode/uchar.h>

#include "common/text.h"
#include "worker/text/unicode.h"

namespace vtrain::text {
namespace {

// A regular expression's \w.
bool IsInWord(char32_t code) {
  return u_isUAlphabetic(code) || u_hasBinaryProperty(code, UCHAR_JOIN_CONTROL) ||
         (U_GET_GC_MASK(code) & (U_GC_M_MASK | U_GC_ND_MASK | U_GC_PC_MASK)) != 0;
}

}  // namespace

void AddedTokens::Add(Token token) {
  if (token.text.empty()) return;
  std::vector<Token>& tokens = by_first_byte_[static_cast<unsigned char>(token.text[0])];
  tokens.push_back(std::move(token));
}

const AddedTokens::Token* AddedTokens::LongestAtStart(std::string_view text) const {
  const Token* longest = nullptr;
  for (const Token& token : by_first_byte_[static_cast<unsigned char>(text[0])]) {
    if (!text.starts_with(token.text)) continue;
    if (longest == nullptr || token.text.size() >= longest->text.size()) longest = &token;
  }
  return longest;
}

void AddedTokens::Split(const Span& span, bool finds_special, std::vector<int64_t>& ids,
                        const std::function<void(Span)>& between) const {
  const std::string_view text = span.text;
  size_t done = 0;
  const auto pass_until = [&](size_t end) {
    if (end > done) between(span.Part(text.substr(done, end - done)));
  };
  for (size_t at = 0; at < text.size();) {
    const Token* token = LongestAtStart(text.substr(at));
    if (token == nullptr) {
      ++at;
      continue;
    }
    const std::string_view before = text.substr(0, at);
    at += token->text.size();
    if (token->special && !finds_special) continue;
    const std::string_view after = text.substr(at);
    if (token->whole_word && ((!before.empty() && IsInWord(LastCharacter(before))) ||
                              (!after.empty() && IsInWord(FirstCharacter(after).code)))) {
      continue;
    }
    pass_until((token->strips_left ? TrimEnd(before) : before).size());
    ids.push_back(token->id);
    done = text.size() - (token->strips_right ? TrimStart(after) : after).size();
  }
  pass_until(text.size());
}

}  // namespace vtrain::text
