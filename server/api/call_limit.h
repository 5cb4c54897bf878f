#pragma once

#include <atomic>
#include <string>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/status/status.h>
#include <absl/strings/str_cat.h>

namespace vtrain::server {

// Bounds the calls of a kind that can last, each of which holds a thread. Thread-safe.
class CallLimit {
 public:
  CallLimit(int most, std::string what) : most_(most), what_(std::move(what)) {}

  template <typename Work>
  absl::Status Run(const Work& work) {
    const absl::Cleanup leave = [this] { --running_; };
    if (++running_ <= most_) return work();
    return absl::ResourceExhaustedError(
        absl::StrCat("the server already has ", most_, " ", what_, "; try again later"));
  }

 private:
  int most_;
  std::string what_;
  std::atomic<int> running_ = 0;
};

}  // namespace vtrain::server
