#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/checkpoint/run_folder.h"
#include "worker/engine/recipe.h"
#include "worker/report/event_sink.h"

namespace vtrain::engine {

// Rank 0's sampling.json, from which an attempt learns what became of the last videos: whether they
// are there already, or took their attempt down. Other sampling settings start a new record.
class SamplingRecord {
 public:
  SamplingRecord(const checkpoint::Attempt& attempt, const v1::JobSpec& spec,
                 report::EventSink& events);

  // Training goes on from this step, so later videos are of other weights.
  absl::Status Rewind(int64_t step);
  // Whether to generate this step's videos. If so, they count as fatal until End or Abandon.
  absl::StatusOr<bool> Begin(int64_t step, const Generation& generation);
  // `whole` if every video and caption came out.
  absl::Status End(bool whole);
  // For a stop. It may be called again.
  absl::Status Abandon();

 private:
  static constexpr int64_t kNone = -1;

  absl::Status Write() const;

  const checkpoint::Attempt& attempt_;
  report::EventSink& events_;
  std::filesystem::path path_;
  std::string settings_;
  // These three are steps.
  int64_t under_way_ = kNone;
  int64_t done_ = kNone;
  int64_t fatal_ = kNone;
  int64_t deaths_ = 0;  // In a row.
  bool announced_ = false;
};

}  // namespace vtrain::engine
