#include "worker/dataset/sources/row.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

namespace vtrain::dataset {
namespace {

constexpr std::string_view kNoBreakSpace = "\u00a0";

}  // namespace

std::string_view Trim(std::string_view text) {
  while (!text.empty()) {
    if (absl::ascii_isspace(text.front())) {
      text.remove_prefix(1);
    } else if (absl::ascii_isspace(text.back())) {
      text.remove_suffix(1);
    } else if (text.starts_with(kNoBreakSpace)) {
      text.remove_prefix(kNoBreakSpace.size());
    } else if (text.ends_with(kNoBreakSpace)) {
      text.remove_suffix(kNoBreakSpace.size());
    } else {
      break;
    }
  }
  return text;
}

std::string ColumnName(std::string_view written) {
  std::string name(Trim(written));
  bool ascii = true;
  for (char& c : name) {
    c = c == '-' || absl::ascii_isspace(c) ? '_' : absl::ascii_tolower(c);
    ascii &= absl::ascii_isascii(c);
  }
  return ascii ? name : absl::StrReplaceAll(name, {{kNoBreakSpace, "_"}});
}

}  // namespace vtrain::dataset
