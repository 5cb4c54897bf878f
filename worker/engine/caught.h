#pragma once

#include <exception>
#include <string>

#include <absl/log/log.h>
#include <absl/status/status.h>
#include <c10/util/Exception.h>

namespace vtrain::engine {

// Calls `work`, which returns a status or a StatusOr, and makes what it throws an INTERNAL error.
template <typename Work>
auto Caught(const Work& work) -> decltype(work()) {
  std::string cause;
  try {
    return work();
  } catch (const c10::Error& error) {
    LOG(ERROR) << error.what();
    cause = error.what_without_backtrace();
  } catch (const std::exception& error) {
    cause = error.what();
  }
  return absl::InternalError(cause.substr(0, cause.find('\n')));
}

}  // namespace vtrain::engine
