#include "worker/recipes/autoencoder/model_entry.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include <absl/log/log.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "common/status.h"
#include "worker/checkpoint/weights_source.h"

namespace vtrain::recipes::autoencoder {
namespace {

using checkpoint::NamedTensors;

// What stands before the first `encoder` or `decoder` in each name.
std::set<std::string> Candidates(const NamedTensors& all) {
  std::set<std::string> entries;
  for (const auto& [name, tensor] : all) {
    const std::string dotted = "." + name;
    const size_t end = std::min(dotted.find(".encoder."), dotted.find(".decoder."));
    if (end != std::string::npos) entries.insert(name.substr(0, end == 0 ? 0 : end - 1));
  }
  return entries;
}

bool IsEma(const std::string& entry) {
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(entry), absl::ByAnyChar("._"));
  return std::ranges::count(words, "ema") > 0;
}

struct Match {
  std::string entry, rival;
  int64_t names = 0;
  bool tied = false;
  NamedTensors tensors;
};

}  // namespace

absl::StatusOr<NamedTensors> FindEntry(const NamedTensors& all,
                                       const models::VideoAutoencoder& model,
                                       const checkpoint::NamedShapes& shapes) {
  Match live, ema;
  for (const std::string& entry : Candidates(all)) {
    VT_ASSIGN_OR_RETURN(NamedTensors tensors, checkpoint::SelectEntry(all, entry));
    const int64_t names = std::ranges::count_if(
        model.Import(tensors), [&](const auto& e) { return shapes.contains(e.first); });
    Match& best = IsEma(entry) ? ema : live;
    if (names > best.names) {
      best = {.entry = entry, .names = names, .tensors = std::move(tensors)};
    } else if (names == best.names && names > 0) {
      best.rival = entry;
      best.tied = true;
    }
  }
  for (const Match* best : {&live, &ema}) {
    if (!best->tied) continue;
    return Invalid("both '", best->entry, "' and '", best->rival,
                   "' hold the model's tensors; name one");
  }
  if (ema.names == 0) return live.names == 0 ? checkpoint::SelectEntry(all, "") : live.tensors;
  LOG(INFO) << "Taking the EMA weights, from the entry " << ema.entry;
  // Some trainers keep the EMA inside the model's own state.
  const bool nested = live.entry.empty() || ema.entry.starts_with(live.entry + ".");
  const std::string inner =
      ema.entry.substr(nested && !live.entry.empty() ? live.entry.size() + 1 : 0) + ".";
  std::erase_if(live.tensors, [&](const auto& e) { return nested && e.first.starts_with(inner); });
  ema.tensors.merge(live.tensors);
  return ema.tensors;
}

}  // namespace vtrain::recipes::autoencoder
