#include "worker/text/normalizer.h"

#include <utility>

#include <absl/strings/escaping.h>

#include "worker/text/character_map.h"
#include "worker/text/pattern.h"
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
  return [pattern = Pattern(node["pattern"]), content = node["content"].Text()](Span& span) {
    const std::string text = std::exchange(span.text, {});
    size_t done = 0;
    for (const std::string_view match : pattern.Matches(text)) {
      const size_t start = match.data() - text.data();
      span.text.append(text, done, start - done).append(content);
      done = start + match.size();
      if (span.text.empty() && done > 0) span.opens_caption = false;
    }
    span.text.append(text, done);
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
  if (type == "Lowercase") return [](Span& span) { span.text = Lowercase(span.text); };
  if (type == "NFC") return ToForm(Form::kNfc);
  if (type == "NFD") return ToForm(Form::kNfd);
  if (type == "NFKC") return ToForm(Form::kNfkc);
  if (type == "NFKD") return ToForm(Form::kNfkd);
  throw node["type"].Unsupported(
      "Precompiled, Replace, Strip, Lowercase, NFC, NFD, NFKC, NFKD and Sequence");
}

}  // namespace vtrain::text
