// WebDataset: tars in which the members of one sample share a key.
#pragma once

#include <functional>
#include <string>

#include <absl/status/status.h>

#include "worker/dataset/sources/listing.h"

namespace vtrain::dataset {

// `name` is the tar's own within the dataset.
absl::Status ListTar(const std::string& path, const std::string& name, Listing& listing);

// Gives each video and image in the tar, with its name there.
absl::Status FindTarMedia(const std::string& path,
                          const std::function<void(const std::string&, media::Location)>& found);

}  // namespace vtrain::dataset
