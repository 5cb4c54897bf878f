// Finds a dataset's samples, in whatever layout it has, without opening any video.
#pragma once

#include <functional>
#include <string>

#include <absl/status/statusor.h>

#include "common/spec_tracks.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/dataset/sample.h"

namespace vtrain::dataset {

struct Listener {
  // `problem` is set for an entry that is known to be unusable, such as a row without a path. An
  // error ends the listing, and is returned.
  std::function<absl::Status(Sample sample, std::string problem)> on_sample;
  // What the user should know, such as videos without a caption beside others that have one.
  std::function<void(std::string note)> on_note = [](const std::string&) {};
};

// The order is the same every time, and memory does not grow with the number of rows. What could
// be read in two ways is an error that gives the file, the line and the cause, and so is a source
// without any sample.
absl::Status ListSamples(const v1::Source& source, const Listener& listener,
                         const spec::SampleNeeds& needs = {});

// The bytes of a media::Location of kind kTableCell.
absl::StatusOr<std::string> ReadTableCell(const media::Location& location);

}  // namespace vtrain::dataset
