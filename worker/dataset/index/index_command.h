#pragma once

#include <filesystem>

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/dataset/index/survey.h"

namespace vtrain::dataset {

struct IndexRequest {
  bool only_validation = false;
  std::filesystem::path into;  // If empty, nothing is written but the cache.
};

// Indexes a job's data, and refuses it unless it can be trained on.
absl::Status Index(const v1::JobSpec& spec, const IndexRequest& request,
                   const Surroundings& surroundings);

}  // namespace vtrain::dataset
