#pragma once

#include <absl/status/status.h>

#include "worker/dataset/sources/input_file.h"
#include "worker/dataset/sources/row.h"

namespace vtrain::dataset {

// Reads objects, one after another or in lists, as rows. An object whose keys are the names of
// media gives a row of `path` and `caption` for each key.
absl::Status ReadJson(TextReader& reader, const RowSink& sink);

}  // namespace vtrain::dataset
