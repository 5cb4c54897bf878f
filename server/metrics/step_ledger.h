#pragma once

#include <cstddef>
#include <vector>

namespace vtrain::server {

// The time in the steps that a job's weights now stand on. It remembers that sum at each step to
// which the job may have to go back: those that were saved, and all since the last of them.
class StepLedger {
 public:
  double kept_seconds() const { return marks_.back().seconds; }
  double unsaved_seconds() const { return kept_seconds() - marks_[saved_ - 1].seconds; }

  void Add(int step, double seconds) { marks_.push_back({step, kept_seconds() + seconds}); }

  // Saving takes a while, so later steps may have been added.
  void NoteSaved(int step) {
    const size_t count = CountUpTo(step);
    if (count <= saved_) return;
    marks_.erase(marks_.begin() + saved_, marks_.begin() + count - 1);
    ++saved_;
  }

  // These two return the time that is lost.
  double RewindTo(int step) {
    NoteSaved(step);
    saved_ = CountUpTo(step);
    return DropUnsaved();
  }

  double DropUnsaved() {
    const double lost = unsaved_seconds();
    marks_.resize(saved_);
    return lost;
  }

 private:
  struct Mark {
    int step;
    double seconds;
  };

  // The start always counts.
  size_t CountUpTo(int step) const {
    size_t count = marks_.size();
    while (count > 1 && marks_[count - 1].step > step) --count;
    return count;
  }

  std::vector<Mark> marks_{Mark{0, 0}};
  size_t saved_ = 1;  // So many of the first marks.
};

}  // namespace vtrain::server
