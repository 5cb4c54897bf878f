#pragma once

#include <filesystem>
#include <utility>

#include <absl/status/status.h>

#include "worker/engine/trainer.h"

namespace vtrain::engine {

// Lets ranks wait for each other for hours, which a collective would not survive.
class FileBarrier {
 public:
  // `folder` is the attempt's own.
  FileBarrier(const TrainingContext& context, std::filesystem::path folder)
      : context_(context), folder_(std::move(folder)) {}

  // Whether this rank or another was told to stop, or has failed.
  bool Abandoned() const;
  // Waits until every rank has called it. All then get the same one of their outcomes, the worst.
  absl::Status Meet(const absl::Status& outcome);

 private:
  std::filesystem::path Arrival(int rank) const;
  void Abandon() const;

  const TrainingContext& context_;
  std::filesystem::path folder_;
  int meetings_ = 0;
};

}  // namespace vtrain::engine
