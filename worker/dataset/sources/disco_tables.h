#pragma once

#include <string>

#include <absl/status/status.h>

#include "worker/dataset/sources/listing.h"

namespace vtrain::dataset {

// DisCo's YAML file, which names TSV files that have one row for each frame. Each video is a
// sample, with its poses and masks as tracks.
absl::Status ListDiscoTables(const std::string& path, const std::string& name, Listing& listing);

}  // namespace vtrain::dataset
