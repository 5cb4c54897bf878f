// Works out a source's layout from names alone.
#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "common/spec_tracks.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/dataset/sources/notes.h"

namespace vtrain::dataset {

// A file or folder that gives samples.
struct Part {
  enum class Kind { kMedia, kFrames, kAnnotatedFrames, kTar, kTable, kList, kDiscoTables, kStrips };

  Kind kind;
  std::string path;
  std::string name;     // Within the dataset.
  std::string sidecar;  // The file that holds its caption, if any.
};

// DisCo's and ShowHowTo's folders are recognised only for jobs that can use them.
absl::StatusOr<std::vector<Part>> Discover(const v1::Source& source, const spec::SampleNeeds& needs,
                                           Notes& notes);

}  // namespace vtrain::dataset
