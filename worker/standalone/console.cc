#include "worker/standalone/console.h"

#include <fcntl.h>
#include <unistd.h>

#include <absl/log/log.h>
#include <google/protobuf/util/time_util.h>

#include "common/rpc.h"

namespace vtrain::standalone {

Console::Console()
    : output_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "standard output"),
      errors_(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), "standard error"),
      view_(text_, [] { return vtctl::Screen(); }) {
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Gloo greets there.
}

void Console::Emit(v1::Event event) {
  if (!event.has_step()) LOG(INFO) << ToJson(event);
  *event.mutable_time() = google::protobuf::util::TimeUtil::GetCurrentTime();
  const std::scoped_lock lock(mutex_);
  view_.Show(event);
  if (event.has_model_exported()) view_.Say("Model: " + event.model_exported().path());
  output_.Write(text_.view()).IgnoreError();
  text_.str("");
}

void Console::Complain(const std::string& message) const {
  errors_.Write("vt-worker: " + Printable(message) + "\n").IgnoreError();
}

}  // namespace vtrain::standalone
