#pragma once

#include <deque>
#include <map>
#include <string>
#include <utility>

#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "worker/engine/stopwatch.h"

namespace vtrain::engine {

// Splits time into named phases as the device spends it, and never waits for the device.
class PhaseClock {
 public:
  explicit PhaseClock(c10::Device device) : device_(device) {}

  // The time since the previous mark belongs to `phase`, or to none if that is empty.
  void Mark(std::string phase) {
    c10::Event event(device_.type(), c10::EventFlag::BACKEND_DEFAULT);
    if (!device_.is_cpu())
      event.record(c10::impl::VirtualGuardImpl(device_.type()).getStream(device_));
    marks_.push_back({std::move(phase), host_.Lap(), std::move(event)});
  }

  // The seconds of each phase, as far as the device has come. The rest is left to the next call.
  std::map<std::string, double> Take() {
    std::map<std::string, double> seconds;
    for (; marks_.size() > 1 && marks_[1].event.query(); marks_.pop_front()) {
      const Point& end = marks_[1];
      if (end.phase.empty()) continue;
      seconds[end.phase] +=
          device_.is_cpu() ? end.host_seconds : marks_[0].event.elapsedTime(end.event) / 1000;
    }
    return seconds;
  }

 private:
  struct Point {
    std::string phase;
    double host_seconds;
    c10::Event event;
  };

  c10::Device device_;
  Stopwatch host_;
  std::deque<Point> marks_;
};

}  // namespace vtrain::engine
