#include "worker/checkpoint/tensor_match.h"

#include <algorithm>

#include <absl/strings/str_join.h>

#include "common/pattern.h"
#include "common/status.h"

namespace vtrain::checkpoint {
namespace {

void Summarise(std::string_view kind, std::vector<std::string> names,
               std::vector<std::string>& problems) {
  constexpr size_t kShown = 2;
  const size_t count = names.size();
  if (count == 0) return;
  if (count > kShown) names[kShown] = "...";
  names.resize(std::min(count, kShown + 1));
  problems.push_back(absl::StrCat(count, " ", kind, " (", absl::StrJoin(names, ", "), ")"));
}

}  // namespace

absl::Status CheckMatch(const NamedTensors& found, const NamedShapes& wanted,
                        const std::vector<std::string>& may_lack) {
  for (const std::string& pattern : may_lack) {
    if (std::ranges::none_of(wanted, [&](const auto& e) { return Matches(pattern, e.first); })) {
      return Invalid("the pattern '", pattern, "' matches none of the model's tensors");
    }
  }
  std::vector<std::string> missing, misshapen, extra, problems;
  for (const auto& [name, shape] : wanted) {
    if (const auto tensor = found.find(name); tensor == found.end()) {
      if (!MatchesAny(may_lack, name)) missing.push_back(name);
    } else if (tensor->second.sizes() != shape) {
      misshapen.push_back(
          c10::str(name, " is ", tensor->second.sizes(), ", not ", at::IntArrayRef(shape)));
    }
  }
  for (const auto& [name, tensor] : found) {
    if (!wanted.contains(name)) extra.push_back(name);
  }
  Summarise("missing", missing, problems);
  Summarise("of the wrong shape", misshapen, problems);
  Summarise("unexpected", extra, problems);
  if (problems.empty()) return absl::OkStatus();
  return Invalid("the tensors do not match the model: ", absl::StrJoin(problems, "; "));
}

}  // namespace vtrain::checkpoint
