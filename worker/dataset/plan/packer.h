#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/dataset/plan/pack_rules.h"
#include "worker/dataset/plan/task_turns.h"

namespace vtrain::dataset {

struct Pack {
  std::vector<Sized> samples;
  int64_t tokens = 0;
};

// Makes one pack after another from a buffer of drawn samples. A copy goes on as the original does.
//
// A pack starts with the sample that has waited longest, so none waits for more packs than the
// buffer has places. The mandatory groups follow, and then the longest samples that fill it well,
// which saves the short ones for the gaps.
class Packer {
 public:
  // `rules` must outlive it.
  explicit Packer(const PackRules& rules);

  Pack Next();
  // The draws so far that were too long.
  const EpochSummary::Dropped& oversize() const { return oversize_; }

  // JSON.
  std::string State() const;
  // Of a new packer. The state may be another job's: what does not apply is left out.
  absl::Status Restore(std::string_view state);

 private:
  struct Waiting {
    int64_t number;  // In its task's stream.
    Sized sample;
  };

  bool HasRoom() const { return std::ssize(buffer_) < rules_->packing().buffer(); }
  void Draw(int32_t task);
  void Refill();
  void Move(size_t place, Pack& pack);
  void AddMandatory(Pack& pack);
  // A sample that meets `group`, and leaves room for the rest of `unmet`.
  Sized Meet(PackRules::Groups group, PackRules::Groups unmet, int64_t room);
  // Places in the buffer, from the last to the first.
  std::vector<size_t> ChooseFilling(int64_t tokens) const;
  int64_t Enough() const;

  const PackRules* rules_;
  TaskTurns turns_;
  std::vector<int64_t> drawn_;   // By task.
  std::vector<Waiting> buffer_;  // The oldest first.
  int64_t extras_ = 0;           // Samples from outside the streams.
  EpochSummary::Dropped oversize_;
  PackRules::Reserves reserves_;
};

}  // namespace vtrain::dataset
