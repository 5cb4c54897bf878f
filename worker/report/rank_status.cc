#include "worker/report/rank_status.h"

#include <unistd.h>

#include <array>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include <absl/log/log.h>

#include "common/progress.h"
#include "common/text.h"
#include "worker/report/gpu_meter.h"

namespace vtrain::report {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kGpuInterval = std::chrono::seconds(2);
constexpr auto kGpuReadingLifetime = std::chrono::seconds(30);

std::mutex mutex;
v1::RankStatus status;
std::array<double, v1::Activity_ARRAYSIZE> activity_seconds;
Clock::time_point booked_until = Clock::now();
int64_t replaced_clips = 0;
v1::GpuReading gpu;
Clock::time_point gpu_valid_until;

// Needs the mutex.
void BookActivity() {
  if (status.activity() == v1::ACTIVITY_UNSPECIFIED) status.set_activity(v1::ACTIVITY_STARTING);
  const Clock::time_point now = Clock::now();
  activity_seconds[status.activity()] +=
      std::chrono::duration<double>(now - std::exchange(booked_until, now)).count();
}

void ReadGpuForEver(int cuda_device) {
  const absl::StatusOr<GpuMeter> meter = GpuMeter::Open(cuda_device);
  LOG_IF(WARNING, !meter.ok()) << "no GPU metrics: " << meter.status().message();
  for (; meter.ok(); std::this_thread::sleep_for(kGpuInterval)) {
    v1::GpuReading reading = meter->Read();
    const std::scoped_lock lock(mutex);
    gpu = std::move(reading);
    gpu_valid_until = Clock::now() + kGpuReadingLifetime;
  }
}

}  // namespace

void Enter(v1::Activity activity) {
  progress::Tick();
  const std::scoped_lock lock(mutex);
  BookActivity();
  status.set_activity(activity);
}

void NoteStepsDone(int64_t step) {
  const std::scoped_lock lock(mutex);
  status.set_step(static_cast<int32_t>(step));
}

void NoteStepTimes(double compute_seconds, double data_wait_seconds) {
  const std::scoped_lock lock(mutex);
  status.set_timed_steps(status.timed_steps() + 1);
  status.set_compute_seconds(status.compute_seconds() + compute_seconds);
  status.set_data_wait_seconds(status.data_wait_seconds() + data_wait_seconds);
}

void NoteReplacedClips(int64_t count) {
  const std::scoped_lock lock(mutex);
  replaced_clips += count;
}

// Neither a heartbeat nor the exit may wait for a driver that hangs.
void WatchGpu(int cuda_device) { std::thread(ReadGpuForEver, cuda_device).detach(); }

v1::RankStatus CurrentStatus() {
  const std::scoped_lock lock(mutex);
  status.set_pid(getpid());
  status.set_progress(progress::ticks);
  status.set_collectives(progress::collectives);
  BookActivity();
  return status;
}

v1::RankUsage CurrentUsage() {
  v1::RankUsage usage;
  if (std::array<char, 256> host{}; gethostname(host.data(), host.size() - 1) == 0) {
    usage.set_host(ValidUtf8(host.data()));
  }
  const std::scoped_lock lock(mutex);
  BookActivity();
  usage.mutable_activity_seconds()->Assign(activity_seconds.begin(), activity_seconds.end());
  usage.set_replaced_clips(replaced_clips);
  if (Clock::now() < gpu_valid_until) *usage.mutable_gpu() = gpu;
  return usage;
}

}  // namespace vtrain::report
