#include "worker/text/normalizer.h"

#include <memory>
#include <utility>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <unicode/regex.h>

#include "worker/text/character_map.h"
#include "worker/text/unicode.h"

namespace vtrain::text {
namespace {

Normalizer ReadSequence(const Node& node) {
  std::vector<Normalizer> steps;
  for (const Node& item : node["normalizers"].Items()) steps.push_back(ReadNormalizer(item));
  return [steps = std::move(steps)](Span& span) {
    for (const Normalizer& step : steps) step(span);
  };
}

Normalizer ReadPrecompiled(const Node& node) {
  const Node encoded = node["precompiled_charsmap"];
  std::string bytes;
  if (!absl::Base64Unescape(encoded.Text(), &bytes)) throw encoded.Error("is not base64");
  absl::StatusOr<CharacterMap> map = CharacterMap::Parse(bytes);
  if (!map.ok()) throw encoded.Error(map.status().message());
  return [map = *std::move(map)](Span& span) { span.text = map.Apply(span.text); };
}

Normalizer ReadStrip(const Node& node) {
  return [left = node["strip_left"].FlagOr(true),
          right = node["strip_right"].FlagOr(true)](Span& span) {
    const std::string_view rest = left ? TrimStart(span.text) : span.text;
    span = span.Part(right ? TrimEnd(rest) : rest);
  };
}

Normalizer ReadReplace(const Node& node) {
  const bool literal = node["pattern"]["Regex"].is_null();
  const Node source = node["pattern"][literal ? "String" : "Regex"];
  UErrorCode error = U_ZERO_ERROR;
  const std::shared_ptr<const icu::RegexPattern> pattern(icu::RegexPattern::compile(
      icu::UnicodeString::fromUTF8(source.Text()),
      literal ? UREGEX_LITERAL : UREGEX_MULTILINE | UREGEX_UNIX_LINES, error));
  if (U_FAILURE(error)) throw source.Error(absl::StrCat("is not valid: ", u_errorName(error)));
  const std::string too_slow =
      source.Error("the tokeniser's pattern takes too long to match").what();
  return [pattern, too_slow, content = node["content"].Text()](Span& span) {
    constexpr int32_t kTimeLimit = 2000;  // In ICU's steps, which are not quite milliseconds.
    const auto text = icu::UnicodeString::fromUTF8(span.text);
    UErrorCode failure = U_ZERO_ERROR;
    const std::unique_ptr<icu::RegexMatcher> matcher(pattern->matcher(text, failure));
    if (U_FAILURE(failure)) throw std::bad_alloc();
    matcher->setTimeLimit(kTimeLimit, failure);
    span.text.clear();
    int32_t done = 0;
    while (matcher->find(failure)) {
      text.tempSubStringBetween(done, matcher->start(failure)).toUTF8String(span.text);
      span.text += content;
      done = matcher->end(failure);
      if (span.text.empty() && done > 0) span.opens_caption = false;
    }
    if (U_FAILURE(failure)) throw std::runtime_error(too_slow);
    text.tempSubStringBetween(done).toUTF8String(span.text);
  };
}

Normalizer ToForm(Form form) {
  return [form](Span& span) { span.text = InForm(form, span.text); };
}

}  // namespace

Normalizer ReadNormalizer(const Node& node) {
  if (node.is_null()) return [](Span& /*span*/) {};
  const std::string type = node["type"].Text();
  if (type == "Sequence") return ReadSequence(node);
  if (type == "Precompiled") return ReadPrecompiled(node);
  if (type == "Strip") return ReadStrip(node);
  if (type == "Replace") return ReadReplace(node);
  if (type == "NFC") return ToForm(Form::kNfc);
  if (type == "NFD") return ToForm(Form::kNfd);
  if (type == "NFKC") return ToForm(Form::kNfkc);
  if (type == "NFKD") return ToForm(Form::kNfkd);
  throw node["type"].Unsupported("Precompiled, Replace, Strip, NFC, NFD, NFKC, NFKD and Sequence");
}

}  // namespace vtrain::text
