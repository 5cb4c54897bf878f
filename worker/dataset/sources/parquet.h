#pragma once

#include <cstdint>
#include <string>

#include <absl/status/statusor.h>

#include "worker/dataset/sources/input_file.h"
#include "worker/dataset/sources/row.h"

namespace vtrain::dataset {

// Columns of bytes, plain or in Hugging Face's {bytes, path}, are left in the file.
absl::Status ReadParquet(const InputFile& file, const RowSink& sink);

// Reads only the page that holds the cell, and its column's dictionary. `row` counts from 0.
absl::StatusOr<std::string> ReadParquetCell(const InputFile& file, const std::string& column,
                                            int64_t row);

}  // namespace vtrain::dataset
