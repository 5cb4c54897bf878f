#include "worker/engine/tally.h"

#include <utility>

#include "common/progress.h"
#include "worker/eval/frechet.h"

namespace vtrain::engine {
namespace {

at::TensorOptions DoublesOn(at::Device device) { return at::device(device).dtype(at::kDouble); }

}  // namespace

Tally::Tally(std::vector<Score> scores, const parallel::Group& group)
    : scores_(std::move(scores)),
      group_(group),
      weighted_sums_(at::zeros(std::ssize(scores_), DoublesOn(group.device()))),
      weights_(scores_.size()) {
  for (int64_t k = 0; k < std::ssize(scores_); ++k) {
    if (const int64_t width = scores_[k].feature_width; width > 0) {
      feature_sums_[k] = at::zeros({2, width + 1, width + 1}, weighted_sums_.options());
    }
  }
}

void Tally::Add(const Evaluation& evaluation) {
  for (int64_t k = 0; k < std::ssize(scores_); ++k) {
    const std::string& name = scores_[k].name;
    if (feature_sums_.contains(k)) {
      const auto features = evaluation.features.find(name);
      if (features == evaluation.features.end()) continue;
      feature_sums_[k][0].add_(eval::FeatureSums(features->second.real));
      feature_sums_[k][1].add_(eval::FeatureSums(features->second.generated));
      continue;
    }
    const double weight = evaluation.weights.contains(name) ? evaluation.weights.at(name) : 1;
    // Its value may then be missing, or 0 / 0.
    if (weight == 0) continue;
    weighted_sums_[k].add_(evaluation.scores.at(name), weight);
    weights_[k] += weight;
  }
}

std::map<std::string, Measured> Tally::Reduce(
    const std::function<void(const std::string&, const absl::Status&)>& left_out) const {
  std::map<std::string, Measured> measured;
  if (scores_.empty()) return measured;
  // A distance takes seconds, so the ranks share them, and each then counts as a mean of one.
  std::map<int64_t, at::Tensor> own_distances;
  std::vector<Score> scores = scores_;
  for (int turn = 0; const auto& [k, own] : feature_sums_) {
    const at::Tensor sums = group_.SumOnHost(own.cpu());
    scores[k].settings["real_samples"] = sums[0][0][0].item<int64_t>();
    scores[k].settings["generated_samples"] = sums[1][0][0].item<int64_t>();
    if (turn++ % group_.size() == group_.rank()) own_distances[k] = sums;
  }
  at::Tensor means = at::stack({weighted_sums_.cpu(), at::tensor(weights_, DoublesOn(at::kCPU))});
  for (const auto& [k, sums] : own_distances) {
    const absl::StatusOr<double> distance = eval::FrechetDistance(sums[0], sums[1]);
    progress::Tick();
    if (!distance.ok()) {
      left_out(scores[k].name, distance.status());
      continue;
    }
    means[0][k].fill_(*distance);
    means[1][k].fill_(1);
  }
  means = group_.SumOnHost(means);
  for (int64_t k = 0; k < std::ssize(scores); ++k) {
    const auto weight = means[1][k].item<double>();
    if (weight == 0) continue;
    measured[scores[k].name] = {means[0][k].item<double>() / weight, scores[k].settings};
  }
  return measured;
}

}  // namespace vtrain::engine
