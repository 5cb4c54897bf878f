#pragma once

#include <optional>
#include <stop_token>
#include <thread>

#include "common/stop_signals.h"
#include "worker/dataset/index/survey.h"

namespace vtrain::dataset {

// Writes vt-data's progress to standard error, and asks its work to stop after a signal or when
// patience runs out. Work that does not, such as a read from a dead file server, ends with the
// process a second later. Construct it before any other thread.
class Monitor {
 public:
  explicit Monitor(std::optional<double> patience_seconds);

  Progress& progress() { return progress_; }
  std::stop_token stop() const { return stop_.get_token(); }

 private:
  void Watch(const std::stop_token& finished);

  const std::optional<double> patience_seconds_;
  const StopSignals signals_;
  Progress progress_;
  std::stop_source stop_;
  std::jthread thread_;
};

}  // namespace vtrain::dataset
