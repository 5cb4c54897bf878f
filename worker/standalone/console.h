#pragma once

#include <mutex>
#include <sstream>
#include <string>

#include "client/vtctl/progress_view.h"
#include "common/file_descriptor.h"
#include "worker/report/event_sink.h"

namespace vtrain::standalone {

// The standard streams with which the process started. Training moves its own to the run folder,
// so that only progress and the cause of a failure reach a launcher's log. Thread-safe.
class Console final : public report::EventSink {
 public:
  Console();

  void Emit(v1::Event event) override;
  void Complain(const std::string& message) const;

 private:
  FileDescriptor output_;
  FileDescriptor errors_;
  std::mutex mutex_;
  std::ostringstream text_;
  vtctl::ProgressView view_;
};

}  // namespace vtrain::standalone
