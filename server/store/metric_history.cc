#include "server/store/metric_history.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "common/status.h"

namespace vtrain::server {
namespace {

constexpr int kNoLimit = std::numeric_limits<int>::max();

// Takes events from the newest back, which shows which steps a restart undid before they are met.
class History {
 public:
  explicit History(const v1::QueryMetricsRequest& request)
      : wanted_(request.metrics().begin(), request.metrics().end()),
        first_(request.first_step()),
        points_(request.max_points() == 0 ? 200 : std::min(request.max_points(), 5000)) {
    if (request.last_step() > 0) step_limit_ = evaluation_limit_ = request.last_step();
  }

  void Add(const v1::Event& event) {
    if (event.has_training_started()) {
      step_limit_ = std::min(step_limit_, event.training_started().step());
      evaluation_limit_ = std::min(evaluation_limit_, event.training_started().step());
    } else if (const v1::StepCompleted& step = event.step();
               event.has_step() && Takes(step.step(), step_limit_)) {
      Add("loss", step.step(), step.loss());
      Add("step_seconds", step.step(), step.step_seconds());
      Add("data_wait_seconds", step.step(), step.data_wait_seconds());
      Add("clips", step.step(), step.clips());
      for (const auto& [name, value] : step.metrics()) Add(name, step.step(), value);
    } else if (const v1::EvaluationCompleted& scores = event.evaluation();
               event.has_evaluation() && Takes(scores.step(), evaluation_limit_)) {
      Add("val/clips", scores.step(), scores.clips());
      for (const auto& [name, value] : scores.metrics()) Add(name, scores.step(), value);
    }
  }

  // An evaluation comes after its step, so none that is wanted lies before an unwanted step.
  bool complete() const { return step_limit_ < first_ - 1; }

  v1::QueryMetricsResponse Response() const {
    v1::QueryMetricsResponse response;
    for (const auto& [name, series] : series_) {
      v1::MetricSeries& out = *response.add_series();
      out.set_name(name);
      out.mutable_points()->Add(series.points.rbegin(), series.points.rend());
    }
    return response;
  }

 private:
  struct Series {
    int last_step;
    int64_t steps_per_point;
    std::vector<v1::MetricPoint> points;  // Newest first.
  };

  // Each step counts once, with the values that it had last.
  bool Takes(int step, int& limit) const {
    if (step > limit) return false;
    limit = step - 1;
    return step >= first_;
  }

  void Add(const std::string& name, int step, double value) {
    if (!std::isfinite(value) || (!wanted_.empty() && !wanted_.contains(name))) return;
    // Only evaluations have a step 0.
    const bool is_score = name.starts_with("val/") || name.starts_with("train/");
    const int64_t steps = int64_t{step} - std::max(first_, is_score ? 0 : 1) + 1;
    const Series fresh{step, std::max<int64_t>(1, (steps + points_ - 1) / points_)};
    Series& series = series_.try_emplace(name, fresh).first->second;
    const auto range = [&](int of) { return (series.last_step - of) / series.steps_per_point; };
    if (series.points.empty() || range(series.points.back().step()) != range(step)) {
      series.points.emplace_back().set_step(step);
    }
    v1::MetricPoint& point = series.points.back();
    point.set_count(point.count() + 1);
    point.set_mean(point.mean() + (value - point.mean()) / point.count());
    point.set_min(point.count() == 1 ? value : std::min(point.min(), value));
    point.set_max(point.count() == 1 ? value : std::max(point.max(), value));
  }

  std::set<std::string> wanted_;
  int first_;
  int points_;
  int step_limit_ = kNoLimit;
  int evaluation_limit_ = kNoLimit;
  std::map<std::string, Series> series_;
};

}  // namespace

absl::StatusOr<v1::QueryMetricsResponse> QueryMetricHistory(
    const JobStore& store, const std::string& id, const v1::QueryMetricsRequest& request,
    const std::function<bool()>& abandoned) {
  if (request.first_step() < 0 || request.last_step() < 0 || request.max_points() < 0) {
    return Invalid("first_step, last_step and max_points must not be negative");
  }
  if (request.last_step() > 0 && request.last_step() < request.first_step()) {
    return Invalid("last_step: is before first_step");
  }
  History history(request);
  for (int64_t cursor = std::numeric_limits<int64_t>::max(); !history.complete();) {
    if (abandoned()) return absl::CancelledError();
    VT_ASSIGN_OR_RETURN(const auto events, store.EventsBefore(id, cursor));
    if (events.empty()) break;
    for (const v1::Event& event : events) history.Add(event);
    cursor = events.back().cursor();
  }
  return history.Response();
}

}  // namespace vtrain::server
