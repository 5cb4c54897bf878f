#pragma once

#include <string_view>

#include "common/text.h"
#include "vtrain/v1/job.pb.h"

namespace vtrain::report {

// Where a rank's events go. Emit is thread-safe and never blocks or fails, so that training cannot
// wait on a listener.
class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void Emit(v1::Event event) = 0;

  void Notice(std::string_view message) {
    v1::Event event;
    event.mutable_notice()->set_message(ValidUtf8(message));
    Emit(event);
  }
};

}  // namespace vtrain::report
