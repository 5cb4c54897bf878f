#pragma once

#include <functional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::vtctl {

// Runs a program that is installed beside this one on the request, with a progress bar on a
// terminal. Each message that it answers is parsed into `answer`, and then `on_answer` is called.
// After Ctrl-C it ends this process.
absl::Status RunProgram(const std::string& program, const std::vector<std::string>& arguments,
                        const google::protobuf::Message& request, google::protobuf::Message& answer,
                        const std::function<absl::Status()>& on_answer);

// INVALID_ARGUMENT starts with the spec's key at fault.
inline absl::Status RunDataProgram(const std::vector<std::string>& arguments,
                                   const v1::JobSpec& spec, google::protobuf::Message& answer,
                                   const std::function<absl::Status()>& on_answer) {
  return RunProgram("vt-data", arguments, spec, answer, on_answer);
}

}  // namespace vtrain::vtctl
