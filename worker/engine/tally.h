#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <ATen/ATen.h>
#include <absl/status/status.h>

#include "worker/engine/recipe.h"
#include "worker/parallel/group.h"

namespace vtrain::engine {

struct Measured {
  double value = 0;
  nlohmann::json settings;  // The score's. A distance's also have the size of each set.
};

// Adds up one rank's evaluations, on its device.
class Tally {
 public:
  Tally(std::vector<Score> scores, const parallel::Group& group);

  void Add(const Evaluation& evaluation);

  // Collective. Each score over all ranks' clips, by name. One rank calls `left_out` for each
  // distance that has no value.
  std::map<std::string, Measured> Reduce(
      const std::function<void(const std::string& score, const absl::Status& why)>& left_out) const;

 private:
  std::vector<Score> scores_;
  const parallel::Group& group_;
  // By place among the scores.
  at::Tensor weighted_sums_;
  std::vector<double> weights_;
  std::map<int64_t, at::Tensor> feature_sums_;  // The real set's and the generated one's, stacked.
};

}  // namespace vtrain::engine
