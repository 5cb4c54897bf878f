#pragma once

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/dataset/sources/input_file.h"
#include "worker/dataset/sources/row.h"

namespace vtrain::dataset {

// Reads cells divided by commas, semicolons, tabs or bars. The header and the delimiter are found
// by the names of the source's columns.
absl::Status ReadCsv(const InputFile& file, const v1::Source& source, Notes& notes,
                     const RowSink& sink);

}  // namespace vtrain::dataset
