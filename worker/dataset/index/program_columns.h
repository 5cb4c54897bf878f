#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::dataset {

// An input of an exported program that only a manifest's column can fill.
struct ProgramColumn {
  std::string name;
  std::string first_use;  // The end of a message.
};

// Of both programs; none for other recipes. Errors start with the key at fault.
absl::StatusOr<std::vector<ProgramColumn>> ProgramColumns(const v1::JobSpec& spec);

}  // namespace vtrain::dataset
