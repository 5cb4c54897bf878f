#include "worker/report/rank_status.h"

#include <unistd.h>

#include <mutex>

#include "common/progress.h"

namespace vtrain::report {
namespace {

std::mutex mutex;
v1::RankStatus status;

}  // namespace

void Enter(v1::Activity activity) {
  progress::Tick();
  const std::scoped_lock lock(mutex);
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

v1::RankStatus CurrentStatus() {
  const std::scoped_lock lock(mutex);
  status.set_pid(getpid());
  status.set_progress(progress::ticks);
  status.set_collectives(progress::collectives);
  if (status.activity() == v1::ACTIVITY_UNSPECIFIED) status.set_activity(v1::ACTIVITY_STARTING);
  return status;
}

}  // namespace vtrain::report
