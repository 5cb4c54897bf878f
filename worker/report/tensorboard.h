// The records of a TensorBoard event file.
#pragma once

#include <map>
#include <string>

#include "vtrain/v1/job.pb.h"

namespace vtrain::report {

// Opens a file, and tells TensorBoard to drop what earlier files hold from `first_step` on.
std::string TensorBoardStart(int64_t first_step);

std::string TensorBoardRecord(const v1::StepCompleted& step);

// Each is by its tag.
struct Shown {
  std::map<std::string, std::string> pictures;  // PNG or GIF files.
  std::map<std::string, std::string> texts;
};

// Since `train/` holds the steps' metrics there, an evaluation's go to `train_clips/`.
std::string TensorBoardRecord(const v1::EvaluationCompleted& evaluation, const Shown& shown);

}  // namespace vtrain::report
