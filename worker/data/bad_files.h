#pragma once

#include <cstdint>
#include <mutex>
#include <set>
#include <vector>

#include <absl/status/status.h>

namespace vtrain::data {

// One worker's record of the indexed files that have let it down. It lasts for one attempt, so that
// a stalled mount cannot take sound files out of a run for good. Thread-safe.
class BadFiles {
 public:
  BadFiles(int64_t files, double max_share) : read_(files), max_share_(max_share) {}

  bool IsQuarantined(int64_t item) const {
    const std::scoped_lock lock(mutex_);
    return quarantined_.contains(item);
  }

  // `outcome` is the decoder pool's. A file is bad if it took a decoder down, or has failed and
  // never given a clip.
  void Note(int64_t item, const absl::Status& outcome) {
    const std::scoped_lock lock(mutex_);
    if (absl::IsAborted(outcome)) quarantined_.insert(item);
    if (outcome.ok()) read_[item] = true;
    if (quarantined_.contains(item) || !read_[item]) {
      bad_.insert(item);
    } else {
      bad_.erase(item);
    }
  }

  int64_t count() const {
    const std::scoped_lock lock(mutex_);
    return std::ssize(bad_);
  }

  // One failed clip does not show that its file is unreadable.
  bool TooMany() const {
    const std::scoped_lock lock(mutex_);
    return (bad_.size() > 1 || !quarantined_.empty()) &&
           static_cast<double>(bad_.size()) > max_share_ * static_cast<double>(read_.size());
  }

 private:
  mutable std::mutex mutex_;
  std::vector<bool> read_;
  std::set<int64_t> bad_;
  std::set<int64_t> quarantined_;
  double max_share_;
};

}  // namespace vtrain::data
