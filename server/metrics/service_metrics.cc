#include "server/metrics/service_metrics.h"

#include <map>

#include <prometheus/gauge.h>

#include "common/job_state.h"

namespace vtrain::server {
namespace {

// The gauges of one scrape.
class Scrape {
 public:
  void Set(const std::string& name, const std::string& help, const prometheus::Labels& labels,
           double value) {
    prometheus::BuildGauge()
        .Name("vtrain_" + name)
        .Help(help)
        .Register(registry_)
        .Add(labels)
        .Set(value);
  }

  void AddJob(const v1::Job& job) {
    // Not `job`, which Prometheus sets itself.
    const prometheus::Labels labels{{"job_id", job.id()}, {"job_name", job.spec().name()}};
    Set("job_target_steps", "Steps in the whole run", labels, job.total_steps());
    Set("job_attempts", "Times that workers were started", labels, job.attempt());
    Set("job_failures", "Attempts that ended in a crash or a stall", labels, job.failures());
    if (job.has_last_checkpoint()) {
      Set("job_checkpoint_step", "Step of the last checkpoint", labels,
          job.last_checkpoint().step());
      Set("job_checkpoint_seconds", "Time to write the last checkpoint", labels,
          job.last_checkpoint().seconds());
    }
    AddNamed("job_evaluation", "Scores of the last evaluation", labels,
             job.last_evaluation().metrics());
    if (!job.has_last_step()) return;
    const v1::StepCompleted& step = job.last_step();
    Set("job_step", "Steps done", labels, step.step());
    Set("job_loss", "Loss of the last step", labels, step.loss());
    Set("job_step_seconds", "Duration of the last step", labels, step.step_seconds());
    Set("job_data_wait_seconds", "Time that the last step waited for clips", labels,
        step.data_wait_seconds());
    Set("job_clips_per_second", "Throughput of the last step", labels,
        step.clips() / step.step_seconds());
    AddNamed("job_metric", "Other values of the last step", labels, step.metrics());
  }

  std::vector<prometheus::MetricFamily> Collect() const { return registry_.Collect(); }

 private:
  void AddNamed(const std::string& name, const std::string& help, prometheus::Labels labels,
                const google::protobuf::Map<std::string, double>& values) {
    for (const auto& [metric, value] : values) {
      labels["metric"] = metric;
      Set(name, help, labels, value);
    }
  }

  prometheus::Registry registry_;
};

}  // namespace

ServiceMetrics::ServiceMetrics(JobTable& jobs, int slots)
    : jobs_(jobs),
      slots_(slots),
      rpcs_(prometheus::BuildCounter()
                .Name("vtrain_rpcs_total")
                .Help("Finished calls of the gRPC API")
                .Register(lasting_)) {}

void ServiceMetrics::CountRpc(const std::string& method, const absl::Status& status) {
  rpcs_.Add({{"method", method}, {"code", absl::StatusCodeToString(status.code())}}).Increment();
}

std::vector<prometheus::MetricFamily> ServiceMetrics::Collect() const {
  Scrape scrape;
  int busy = 0;
  for (const JobTable::Snapshot& record : jobs_.Unfinished()) {
    busy += record->job.slots_size();
    scrape.AddJob(record->job);
  }
  for (const JobTable::Snapshot& record : jobs_.RecentlyFinished()) scrape.AddJob(record->job);
  scrape.Set("slots", "GPU or CPU slots", {}, slots_);
  scrape.Set("slots_in_use", "Slots that hold a worker", {}, busy);
  if (auto counts = jobs_.store().CountByState(); counts.ok()) {
    for (int number = v1::JOB_STATE_QUEUED; number <= v1::JobState_MAX; ++number) {
      const auto state = static_cast<v1::JobState>(number);
      scrape.Set("jobs", "Jobs in each state", {{"state", StateName(state)}},
                 static_cast<double>((*counts)[state]));
    }
  }
  std::vector<prometheus::MetricFamily> families = scrape.Collect();
  for (const prometheus::MetricFamily& family : lasting_.Collect()) families.push_back(family);
  return families;
}

}  // namespace vtrain::server
