#include "server/metrics/job_series.h"

#include <algorithm>

#include "common/job_state.h"

namespace vtrain::server {
namespace {

void WriteGpu(Scrape& scrape, const Scrape::Labels& rank, const v1::GpuReading& gpu) {
  if (gpu.has_memory_total_bytes()) {
    scrape.Gauge("rank_gpu_memory_used_bytes", "Memory in use on the rank's GPU", rank,
                 gpu.memory_used_bytes());
    scrape.Gauge("rank_gpu_memory_capacity_bytes", "All of that GPU's memory", rank,
                 gpu.memory_total_bytes());
  }
  if (gpu.has_utilization()) {
    scrape.Gauge("rank_gpu_utilization_ratio", "Share of recent time in which a kernel ran", rank,
                 gpu.utilization());
  }
  if (gpu.has_power_watts()) {
    scrape.Gauge("rank_gpu_power_watts", "Power that the GPU draws", rank, gpu.power_watts());
  }
  if (gpu.has_temperature_celsius()) {
    scrape.Gauge("rank_gpu_temperature_celsius", "Temperature of the GPU", rank,
                 gpu.temperature_celsius());
  }
}

void WriteActivities(Scrape& scrape, const Scrape::Labels& job, const v1::RankUsage& usage) {
  const int count = std::min(usage.activity_seconds_size(), v1::Activity_ARRAYSIZE);
  for (int number = v1::ACTIVITY_STARTING; number < count; ++number) {
    const std::string name =
        absl::AsciiStrToLower(absl::StripPrefix(v1::Activity_Name(number), "ACTIVITY_"));
    scrape.Counter("job_activity_seconds_total", "Rank 0's time in each activity, in this attempt",
                   With(job, "activity", name), usage.activity_seconds(number));
  }
}

}  // namespace

// Not `job`, which Prometheus sets itself.
Scrape::Labels LabelsOf(const v1::Job& job) {
  return {{"job_id", job.id()}, {"job_name", job.spec().name()}};
}

void WriteSummary(Scrape& scrape, const v1::Job& job) {
  const Scrape::Labels labels = LabelsOf(job);
  scrape.Gauge("job_info", "The job's owner and state",
               With(With(labels, "owner", job.owner()), "state", StateName(job.state())), 1);
  scrape.Gauge("job_slots", "Slots that the job holds", labels, job.slots_size());
  scrape.Gauge("job_target_steps", "Steps in the whole run", labels, job.total_steps());
  scrape.Gauge("job_attempts", "Times that workers were started", labels, job.attempt());
  scrape.Gauge("job_failures", "Attempts that ended in a crash or a stall", labels, job.failures());
  if (job.has_last_checkpoint()) {
    scrape.Gauge("job_checkpoint_step", "Step of the last checkpoint", labels,
                 job.last_checkpoint().step());
    scrape.Gauge("job_checkpoint_seconds", "Time to write the last checkpoint", labels,
                 job.last_checkpoint().seconds());
  }
  if (!job.has_last_step()) return;
  const v1::StepCompleted& step = job.last_step();
  scrape.Gauge("job_step", "Steps done", labels, step.step());
  scrape.Gauge("job_loss", "Loss of the last step", labels, step.loss());
  scrape.Gauge("job_step_seconds", "Duration of the last step", labels, step.step_seconds());
  scrape.Gauge("job_data_wait_seconds", "Time that the last step waited for clips", labels,
               step.data_wait_seconds());
  scrape.Gauge("job_clips_per_second", "Throughput of the last step", labels,
               step.clips() / step.step_seconds());
}

void WriteRanks(Scrape& scrape, const v1::Job& job, const Heartbeats& heartbeats) {
  for (const auto& [number, beat] : heartbeats) {
    const v1::RankUsage& usage = beat.usage;
    if (number == 0) WriteActivities(scrape, LabelsOf(job), usage);
    const Scrape::Labels rank = With(LabelsOf(job), "rank", std::to_string(number));
    Scrape::Labels place = With(rank, "host", usage.host());
    place.insert(place.end(),
                 {{"gpu_uuid", usage.gpu().uuid()}, {"gpu_model", usage.gpu().model()}});
    scrape.Gauge("rank_info", "Where the rank runs", place, 1);
    scrape.Counter("rank_steps_total", "Steps that the rank has taken in this attempt", rank,
                   static_cast<double>(beat.status.timed_steps()));
    scrape.Counter("rank_compute_seconds_total", "Their time in forward and backward", rank,
                   beat.status.compute_seconds());
    scrape.Counter("rank_data_wait_seconds_total", "Their time waiting for clips", rank,
                   beat.status.data_wait_seconds());
    scrape.Counter("rank_replaced_clips_total", "Clips that were unreadable, and so skipped", rank,
                   static_cast<double>(usage.replaced_clips()));
    WriteGpu(scrape, rank, usage.gpu());
  }
}

}  // namespace vtrain::server
