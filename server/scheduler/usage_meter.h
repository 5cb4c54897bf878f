#pragma once

#include <chrono>
#include <cmath>
#include <map>
#include <mutex>
#include <string>

namespace vtrain::server {

// The slots that each user has held, as an average in which an hour counts half as much as the
// one six hours later. Thread-safe.
class UsageMeter {
 public:
  void Add(const std::map<std::string, int>& slots_held, std::chrono::duration<double> elapsed) {
    constexpr double kNegligible = 1e-9;
    const double kept = std::exp2(-elapsed / std::chrono::hours(6));
    const std::scoped_lock lock(mutex_);
    for (auto& entry : averages_) entry.second *= kept;
    for (const auto& [user, slots] : slots_held) averages_[user] += (1 - kept) * slots;
    std::erase_if(averages_, [](const auto& entry) { return entry.second < kNegligible; });
  }

  std::map<std::string, double> Averages() const {
    const std::scoped_lock lock(mutex_);
    return averages_;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, double> averages_;
};

}  // namespace vtrain::server
