// Reads `data.bucket_config`, which is in Open-Sora's notation.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "common/aspect_ratios.h"
#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

struct BucketLength {
  int32_t frames = 0;
  double keep = 0;  // A file that is not kept goes on to the next resolution.
  double skip = 0;  // The chance that it goes on to the next shorter length before that is drawn.
  int32_t batch_size = 0;

  bool takes_files() const { return keep > 0 && skip < 1; }
};

struct BucketResolution {
  std::string name;  // Without its suffix, such as "256px".
  int64_t pixels = 0;
  std::vector<Aspect> aspects;
  std::vector<BucketLength> lengths;  // Longest first.
};

inline bool HasBuckets(const v1::Data& data) { return !data.bucket_config().fields().empty(); }

// Largest first. Errors start with the key at fault.
absl::StatusOr<std::vector<BucketResolution>> ParseBucketConfig(const v1::Data& data);

}  // namespace vtrain::spec
