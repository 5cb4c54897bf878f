#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>

#include <absl/status/status.h>

#include "worker/engine/inputs.h"

namespace vtrain::engine {

// Ties a run to its encoders' files, by counters in its checkpoints. It reads a few pages of each.
class EncoderFingerprints {
 public:
  using Counters = std::map<std::string, double>;

  // `saved` are those of the checkpoint from which the run goes on.
  explicit EncoderFingerprints(Counters saved = {}) : saved_(std::move(saved)) {}

  // Refuses other files than the checkpoint was trained with. An encoder whose files cannot be had
  // passes and keeps its saved counter, and a later call tries it again.
  absl::Status Check(const Inputs& inputs, const Cancelled& cancelled);

  // For the next checkpoint.
  const Counters& counters() const { return counters_; }

 private:
  Counters saved_;
  Counters counters_;
  std::set<std::string> checked_;
};

}  // namespace vtrain::engine
