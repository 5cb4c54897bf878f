#pragma once

#include <filesystem>
#include <memory>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/data/batch.h"
#include "worker/dataset/catalog.h"
#include "worker/dataset/plan/planner.h"

namespace vtrain::engine {

// The first micro-batch of each of a run's steps, from its start, whatever its workers. Nothing is
// opened until one is asked for.
class FirstBatches {
 public:
  // `programs` is the folder of vt-decoder.
  FirstBatches(const v1::JobSpec& spec, std::filesystem::path index,
               std::filesystem::path programs);
  ~FirstBatches();

  absl::StatusOr<data::Batch> Next();

 private:
  struct Open;

  const v1::JobSpec& spec_;
  std::filesystem::path index_, programs_;
  dataset::Catalog catalog_;
  std::unique_ptr<dataset::Planner> planner_;
  std::unique_ptr<Open> open_;
};

}  // namespace vtrain::engine
