#pragma once

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/status/status.h>
#include <absl/strings/str_cat.h>

namespace vtrain::server {

// Bounds each user's calls of a kind that can last, since each holds a thread. Thread-safe.
class CallLimit {
 public:
  CallLimit(int most, std::string what) : most_(most), what_(std::move(what)) {}

  template <typename Work>
  absl::Status Run(const std::string& user, const Work& work) {
    const absl::Cleanup leave = [&] { Count(user, -1); };
    if (Count(user, 1) <= most_) return work();
    return absl::ResourceExhaustedError(
        absl::StrCat(user, " already has ", most_, " ", what_, "; try again later"));
  }

 private:
  int Count(const std::string& user, int change) {
    const std::scoped_lock lock(mutex_);
    const int running = running_[user] += change;
    if (running == 0) running_.erase(user);
    return running;
  }

  int most_;
  std::string what_;
  std::mutex mutex_;
  std::map<std::string, int> running_;
};

}  // namespace vtrain::server
