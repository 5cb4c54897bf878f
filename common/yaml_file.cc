#include "common/yaml_file.h"

#include <fcntl.h>

#include <algorithm>
#include <sstream>
#include <string>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/eventhandler.h>

#include "common/file_descriptor.h"
#include "common/spec_limits.h"
#include "common/status.h"
#include "common/text.h"
#include "common/text_decoding.h"

namespace vtrain {
namespace {

// The number in a \uXXXX at `place`, or 0.
uint32_t EscapeAt(std::string_view text, size_t place) {
  uint32_t unit = 0;
  const bool found = place + 6 <= text.size() && text.substr(place, 2) == "\\u" &&
                     absl::SimpleHexAtoi(text.substr(place + 2, 4), &unit);
  return found ? unit : 0;
}

// JSON escapes an emoji as two UTF-16 halves, which YAML does not allow.
std::string JoinEscapes(std::string json) {
  for (size_t i = json.find('\\'); i != std::string::npos; i = json.find('\\', i + 2)) {
    if (const auto code = JoinSurrogates(EscapeAt(json, i), EscapeAt(json, i + 6))) {
      json.replace(i, 12, absl::StrFormat("\\U%08x", uint32_t{*code}));
    }
  }
  return json;
}

// Names the characters that one cannot see. The parser notices them up to a line late.
std::string Hint(const std::string& text, int line) {
  const std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
  for (int i = std::max(0, line - 1); i <= line && i < std::ssize(lines); ++i) {
    const std::string_view indent = lines[i].substr(0, lines[i].find_first_not_of(" \t"));
    if (absl::StrContains(indent, '\t')) return "; indent with spaces, not tabs";
    if (absl::StrContains(lines[i], "\xc2\xa0")) return "; replace the no-break space near it";
  }
  return "";
}

// At a stray comma, yaml-cpp finds empty documents without end, until memory runs out.
class EndlessDocumentGuard final : public YAML::EventHandler {
 public:
  void Check(const std::string& text) {
    std::istringstream stream(text);
    for (YAML::Parser parser(stream); parser.HandleNextDocument(*this);) {
    }
  }

 private:
  using Mark = const YAML::Mark&;
  using Text = const std::string&;

  void OnDocumentStart(Mark mark) override {
    if (std::exchange(last_start_, mark.pos) == mark.pos) {
      throw YAML::ParserException(mark, "unexpected character");
    }
  }
  void OnDocumentEnd() override {}
  void OnNull(Mark, YAML::anchor_t) override {}
  void OnAlias(Mark, YAML::anchor_t) override {}
  void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
  void OnSequenceStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

  int last_start_ = -1;
};

}  // namespace

absl::StatusOr<YAML::Node> ReadYaml(const std::filesystem::path& file) {
  VT_ASSIGN_OR_RETURN(const FileDescriptor opened, FileDescriptor::Open(file, O_RDONLY));
  VT_ASSIGN_OR_RETURN(std::string text, opened.ReadAll(spec::kMaxBytes + 1));
  if (text.size() > spec::kMaxBytes) return Invalid(file.string(), ": ", spec::kTooLarge);
  VT_ASSIGN_OR_RETURN(text, DecodeText(text, file));
  if (absl::StripLeadingAsciiWhitespace(text).starts_with('{')) text = JoinEscapes(text);
  try {
    EndlessDocumentGuard().Check(text);
    std::vector<YAML::Node> documents;
    for (const YAML::Node& document : YAML::LoadAll(text)) {
      if (!document.IsNull()) documents.push_back(document);
    }
    if (documents.size() == 1) return documents.front();
    return Invalid(file.string(), documents.empty() ? ": is empty" : ": holds more than one spec");
  } catch (const YAML::DeepRecursion&) {
    return Invalid(file.string(), ": ", spec::kTooDeep);
  } catch (const YAML::Exception& error) {
    return Invalid(file.string(), ":", error.mark.line + 1, ": not valid YAML: ", error.msg,
                   Hint(text, error.mark.line));
  }
}

}  // namespace vtrain
