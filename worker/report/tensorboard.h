// The records of a TensorBoard event file.
#pragma once

#include <map>
#include <string>

#include "vtrain/v1/job.pb.h"

namespace vtrain::report {

// Opens a file, and tells TensorBoard to drop what earlier files hold from `first_step` on.
std::string TensorBoardStart(int64_t first_step);

std::string TensorBoardRecord(const v1::StepCompleted& step);
// `pictures` are PNG or GIF files, by tag.
std::string TensorBoardRecord(const v1::EvaluationCompleted& evaluation,
                              const std::map<std::string, std::string>& pictures);

}  // namespace vtrain::report
