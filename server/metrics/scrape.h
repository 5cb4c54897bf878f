#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <prometheus/metric_family.h>

namespace vtrain::server {

// Of any label that holds a user's or a worker's text.
inline constexpr size_t kMaxLabelBytes = 128;

// The samples of one scrape. Names get "vtrain_" in front, and long labels are cut.
class Scrape {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  void Gauge(std::string_view name, std::string_view help, Labels labels, double value);
  void Counter(std::string_view name, std::string_view help, Labels labels, double value);

  std::vector<prometheus::MetricFamily> Take();

 private:
  prometheus::ClientMetric& Add(prometheus::MetricType type, std::string_view name,
                                std::string_view help, Labels labels);

  std::map<std::string, prometheus::MetricFamily, std::less<>> families_;
};

Scrape::Labels With(Scrape::Labels labels, std::string name, std::string_view value);

}  // namespace vtrain::server
