#pragma once

#include <functional>

#include <absl/status/status.h>

#include "vtrain/v1/data_report.pb.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/dataset/index/survey.h"

namespace vtrain::dataset {

struct CheckRequest {
  bool only_dataset = false;   // The spec has nothing but `data.train`, and is not planned.
  bool only_problems = false;  // Usable files are counted, but not listed.
};

// Sends a report in pieces: some with files alone, and a last one with all the rest. Data that can
// be listed but not trained on gets its whole report, and then an error.
absl::Status Check(const v1::JobSpec& spec, const CheckRequest& request,
                   const Surroundings& surroundings,
                   const std::function<absl::Status(const v1::DataReport&)>& send);

}  // namespace vtrain::dataset
