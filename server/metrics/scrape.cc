#include "server/metrics/scrape.h"

#include <utility>

#include <absl/strings/str_cat.h>

namespace vtrain::server {
namespace {

// Between characters, since Prometheus drops a whole scrape for one label that is not UTF-8.
void Shorten(std::string& text) {
  if (text.size() <= kMaxLabelBytes) return;
  size_t end = kMaxLabelBytes;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
  text.resize(end);
}

}  // namespace

prometheus::ClientMetric& Scrape::Add(prometheus::MetricType type, std::string_view name,
                                      std::string_view help, Labels labels) {
  auto found = families_.find(name);
  if (found == families_.end()) {
    prometheus::MetricFamily family{absl::StrCat("vtrain_", name), std::string(help), type};
    found = families_.emplace(name, std::move(family)).first;
  }
  for (auto& label : labels) Shorten(label.value);
  prometheus::ClientMetric& sample = found->second.metric.emplace_back();
  sample.label = std::move(labels);
  return sample;
}

void Scrape::Gauge(std::string_view name, std::string_view help, Labels labels, double value) {
  Add(prometheus::MetricType::Gauge, name, help, std::move(labels)).gauge.value = value;
}

void Scrape::Counter(std::string_view name, std::string_view help, Labels labels, double value) {
  Add(prometheus::MetricType::Counter, name, help, std::move(labels)).counter.value = value;
}

std::vector<prometheus::MetricFamily> Scrape::Take() {
  std::vector<prometheus::MetricFamily> families;
  families.reserve(families_.size());
  for (auto& entry : std::exchange(families_, {})) families.push_back(std::move(entry.second));
  return families;
}

Scrape::Labels With(Scrape::Labels labels, std::string name, std::string_view value) {
  labels.push_back({std::move(name), std::string(value)});
  return labels;
}

}  // namespace vtrain::server
