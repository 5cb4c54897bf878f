#include "server/metrics/named_values.h"

#include <string_view>

#include "server/metrics/scrape.h"

namespace vtrain::server {

int& NamedValues::PlacesLeftFor(const std::string& name) {
  const std::string_view last = std::string_view(name).substr(name.rfind('/') + 1);
  for (const std::string_view own :
       {"lr", "grad_norm", "loss_scale", "skipped", "clips_per_second", "peak_memory_bytes",
        "forward_seconds", "backward_seconds", "communication_seconds", "update_seconds"}) {
    if (last == own) return engine_places_;
  }
  return other_places_;
}

void NamedValues::Note(const google::protobuf::Map<std::string, double>& values) {
  ++notes_;
  omitted_ = 0;
  // Sorted, so that another coordinator admits the same ones.
  std::map<std::string, double> candidates;
  for (const auto& [name, value] : values) {
    if (const auto found = entries_.find(name); found != entries_.end()) {
      found->second = {value, notes_};
    } else if (name.size() <= kMaxLabelBytes && PlacesLeftFor(name) > 0) {
      candidates.emplace(name, value);
    } else {
      ++omitted_;
    }
  }
  for (const auto& [name, value] : candidates) {
    if (int& places = PlacesLeftFor(name); places > 0) {
      --places;
      entries_[name] = {value, notes_};
    } else {
      ++omitted_;
    }
  }
}

std::map<std::string, double> NamedValues::Current() const {
  std::map<std::string, double> values;
  for (const auto& [name, entry] : entries_) {
    // This one is about its own step alone.
    const bool fleeting = name == "skipped" || name.ends_with("/skipped");
    if (notes_ - entry.noted < (fleeting ? 1 : lifetime_)) values.emplace(name, entry.value);
  }
  return values;
}

}  // namespace vtrain::server
