#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <unicode/regex.h>

#include "worker/text/node.h"

namespace vtrain::text {

// What a stage looks for: `{"String": ...}` or `{"Regex": ...}`. Threads may share one.
class Pattern {
 public:
  explicit Pattern(const Node& node);

  // Views into `text`, in order. Throws std::runtime_error if the search backtracks without end.
  std::vector<std::string_view> Matches(std::string_view text) const;

 private:
  std::shared_ptr<const icu::RegexPattern> compiled_;
  std::string too_slow_;
};

}  // namespace vtrain::text
