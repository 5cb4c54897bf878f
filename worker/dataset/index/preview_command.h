#pragma once

#include <filesystem>

#include <absl/status/statusor.h>

#include "vtrain/v1/data_report.pb.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/dataset/index/survey.h"

namespace vtrain::dataset {

struct PreviewRequest {
  std::filesystem::path folder;  // New or empty. It is filled whole or not at all.
  int clips = 0;
};

// Writes the first clips of the job's plan, and clips.json, which is the result.
absl::StatusOr<v1::DataPreview> Preview(const v1::JobSpec& spec, const PreviewRequest& request,
                                        const Surroundings& surroundings);

}  // namespace vtrain::dataset
