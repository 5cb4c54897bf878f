// Works out a source's layout from names alone.
#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/dataset/sources/notes.h"

namespace vtrain::dataset {

// A file or folder that gives samples.
struct Part {
  enum class Kind { kMedia, kFrames, kTar, kTable, kList };

  Kind kind;
  std::string path;
  std::string name;     // Within the dataset.
  std::string sidecar;  // The file that holds its caption, if any.
};

absl::StatusOr<std::vector<Part>> Discover(const v1::Source& source, Notes& notes);

}  // namespace vtrain::dataset
