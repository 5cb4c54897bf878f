#pragma once

#include <string>

#include <absl/status/status.h>

#include "worker/dataset/sources/listing.h"

namespace vtrain::dataset {

bool HasStrips(const std::string& folder);

// ShowHowTo's folder: each image in `imgseqs*` has one frame for each of its prompts, side by side.
absl::Status ListStrips(const std::string& folder, Listing& listing);

}  // namespace vtrain::dataset
