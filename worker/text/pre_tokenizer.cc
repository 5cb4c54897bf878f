#include "worker/text/pre_tokenizer.h"

#include <utility>

#include <absl/strings/str_replace.h>

#include "common/text.h"
#include "worker/text/unicode.h"

namespace vtrain::text {
namespace {

PreTokenizer ReadSequence(const Node& node) {
  std::vector<PreTokenizer> steps;
  for (const Node& item : node["pretokenizers"].Items()) steps.push_back(ReadPreTokenizer(item));
  return [steps = std::move(steps)](const Span& span, std::vector<Span>& words) {
    std::vector<Span> parts{span};
    for (const PreTokenizer& step : steps) {
      for (const Span& part : std::exchange(parts, {})) step(part, parts);
    }
    words.insert(words.end(), parts.begin(), parts.end());
  };
}

void SplitAtWhitespace(const Span& span, std::vector<Span>& words) {
  for (std::string_view rest = TrimStart(span.text); !rest.empty();) {
    size_t end = 0;
    while (end < rest.size()) {
      const Character next = FirstCharacter(rest.substr(end));
      if (IsSpace(next.code)) break;
      end += next.bytes;
    }
    words.push_back(span.Part(rest.substr(0, end)));
    rest = TrimStart(rest.substr(end));
  }
}

// Writes spaces as a visible mark, with which words then start.
PreTokenizer ReadMetaspace(const Node& node) {
  const std::string mark = node["replacement"].Text();
  if (CodePoints(mark).size() != 1) throw node["replacement"].Error("must be one character");
  const std::string scheme =
      node["prepend_scheme"].TextOr(node["add_prefix_space"].FlagOr(true) ? "always" : "never");
  if (scheme != "always" && scheme != "first" && scheme != "never") {
    throw node["prepend_scheme"].Unsupported("always, first and never");
  }
  return [mark, scheme, split = node["split"].FlagOr(true)](const Span& span,
                                                            std::vector<Span>& words) {
    Span marked{absl::StrReplaceAll(span.text, {{" ", mark}}), span.opens_caption};
    const bool prepends = scheme == "always" || (scheme == "first" && span.opens_caption);
    if (prepends && !marked.text.starts_with(mark)) marked.text.insert(0, mark);
    for (std::string_view rest = marked.text; !rest.empty();) {
      const std::string_view word = split ? rest.substr(0, rest.find(mark, 1)) : rest;
      words.push_back(marked.Part(word));
      rest.remove_prefix(word.size());
    }
  };
}

}  // namespace

PreTokenizer ReadPreTokenizer(const Node& node) {
  if (node.is_null()) {
    return [](const Span& span, std::vector<Span>& words) { words.push_back(span); };
  }
  const std::string type = node["type"].Text();
  if (type == "Sequence") return ReadSequence(node);
  if (type == "WhitespaceSplit") return SplitAtWhitespace;
  if (type == "Metaspace") return ReadMetaspace(node);
  throw node["type"].Unsupported("Metaspace, WhitespaceSplit and Sequence");
}

}  // namespace vtrain::text
