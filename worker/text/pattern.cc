#include "worker/text/pattern.h"

#include <algorithm>
#include <cstdint>
#include <new>
#include <stdexcept>

#include <absl/strings/str_cat.h>
#include <unicode/utext.h>

namespace vtrain::text {

Pattern::Pattern(const Node& node) {
  const bool literal = node["Regex"].is_null();
  const Node source = node[literal ? "String" : "Regex"];
  UErrorCode error = U_ZERO_ERROR;
  compiled_.reset(icu::RegexPattern::compile(
      icu::UnicodeString::fromUTF8(source.Text()),
      literal ? UREGEX_LITERAL : UREGEX_MULTILINE | UREGEX_UNIX_LINES, error));
  if (U_FAILURE(error)) throw source.Error(absl::StrCat("is not valid: ", u_errorName(error)));
  too_slow_ = source.Error("the tokeniser's pattern takes too long to match").what();
}

std::vector<std::string_view> Pattern::Matches(std::string_view text) const {
  UErrorCode error = U_ZERO_ERROR;
  const int64_t size = std::ssize(text);
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): its size is given.
  const icu::LocalUTextPointer input(utext_openUTF8(nullptr, text.data(), size, &error));
  const std::unique_ptr<icu::RegexMatcher> matcher(compiled_->matcher(error));
  if (U_FAILURE(error)) throw std::bad_alloc();
  matcher->reset(input.getAlias());
  // Both limits grow with the text, so that a sound pattern takes any. Time is in ICU's steps,
  // which are not quite milliseconds.
  const auto limit = [](int64_t value) { return static_cast<int32_t>(std::min(value, 1L << 30)); };
  matcher->setTimeLimit(limit(2000 + size / 100), error);
  matcher->setStackLimit(limit(matcher->getStackLimit() + 128 * size), error);
  std::vector<std::string_view> matches;
  while (matcher->find(error)) {
    const int64_t start = matcher->start64(error);
    matches.push_back(text.substr(start, matcher->end64(error) - start));
  }
  if (U_FAILURE(error)) throw std::runtime_error(too_slow_);
  return matches;
}

}  // namespace vtrain::text
