#include "worker/text/pre_tokenizer.h"

#include <utility>

#include <absl/strings/str_replace.h>

#include "common/text.h"
#include "worker/text/byte_characters.h"
#include "worker/text/pattern.h"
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

void KeepWhole(const Span& span, std::vector<Span>& words) { words.push_back(span); }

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

// Cuts at both ends of each match.
PreTokenizer SplitAt(Pattern pattern, bool keeps_matches, bool keeps_rest) {
  return [=, pattern = std::move(pattern)](const Span& span, std::vector<Span>& words) {
    const auto add = [&](std::string_view part, bool kept) {
      if (kept && !part.empty()) words.push_back(span.Part(part));
    };
    std::string_view rest = span.text;
    for (const std::string_view match : pattern.Matches(span.text)) {
      const size_t start = match.data() - rest.data();
      add(rest.substr(0, start), keeps_rest);
      add(match, keeps_matches);
      rest.remove_prefix(start + match.size());
    }
    add(rest, keeps_rest);
  };
}

PreTokenizer ReadSplit(const Node& node) {
  const Node behavior = node["behavior"];
  const bool isolates = behavior.Text() == "Isolated", inverts = node["invert"].FlagOr(false);
  if (!isolates && behavior.Text() != "Removed") throw behavior.Unsupported("Isolated and Removed");
  return SplitAt(Pattern(node["pattern"]), isolates || inverts, isolates || !inverts);
}

// Writes each byte as a character, after cutting words as GPT-2 does.
PreTokenizer ReadByteLevel(const Node& node) {
  const nlohmann::json gpt2{
      {"Regex", R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"}};
  PreTokenizer split = KeepWhole;
  if (node["use_regex"].FlagOr(true)) {
    split = SplitAt(Pattern(Node(gpt2)), /*keeps_matches=*/true, /*keeps_rest=*/true);
  }
  return [split, prepends = node["add_prefix_space"].FlagOr(true)](Span span,
                                                                   std::vector<Span>& words) {
    if (prepends && !span.text.starts_with(' ')) span.text.insert(0, " ");
    const size_t first = words.size();
    split(span, words);
    for (size_t i = first; i < words.size(); ++i) {
      for (const unsigned char byte : std::exchange(words[i].text, {})) {
        AppendUtf8(kCharacterOfByte[byte], words[i].text);
      }
    }
  };
}

}  // namespace

PreTokenizer ReadPreTokenizer(const Node& node) {
  if (node.is_null()) return KeepWhole;
  const std::string type = node["type"].Text();
  if (type == "Sequence") return ReadSequence(node);
  if (type == "WhitespaceSplit") return SplitAtWhitespace;
  if (type == "Metaspace") return ReadMetaspace(node);
  if (type == "Split") return ReadSplit(node);
  if (type == "ByteLevel") return ReadByteLevel(node);
  throw node["type"].Unsupported("ByteLevel, Metaspace, Split, WhitespaceSplit and Sequence");
}

}  // namespace vtrain::text
