#include "worker/failure.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/worker_exit.h"
#include "worker/engine/caught.h"

namespace vtrain::worker {

absl::Status Guarded(const std::function<absl::Status()>& work) {
  absl::Status returned;
  const absl::Status thrown = engine::Caught([&] {
    returned = work();
    return absl::OkStatus();
  });
  if (thrown.ok()) return returned;
  const std::string_view cause = thrown.message();
  for (const char* sign : {"out of memory", "can't allocate memory", "bad_alloc"}) {
    if (!absl::StrContains(cause, sign)) continue;
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory; ", worker_exit::kMemoryAdvice, ": ", cause));
  }
  return absl::InternalError(cause);
}

int ExitCodeOf(const absl::Status& status, bool has_trained) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return worker_exit::kDone;
    case absl::StatusCode::kCancelled:
      return worker_exit::kStopped;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kPermissionDenied:
    case absl::StatusCode::kResourceExhausted:
      return worker_exit::kBadJob;
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kDataLoss:
      return has_trained ? worker_exit::kFailed : worker_exit::kBadJob;
    default:
      return worker_exit::kFailed;
  }
}

}  // namespace vtrain::worker
