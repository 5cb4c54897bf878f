#pragma once

#include <string>

#include <absl/status/status.h>

#include "worker/dataset/sources/listing.h"

namespace vtrain::dataset {

// A table or a list of paths. `name` is the manifest's own within the dataset.
absl::Status ListManifest(const std::string& path, const std::string& name, Listing& listing);

}  // namespace vtrain::dataset
