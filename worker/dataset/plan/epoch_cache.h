#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

namespace vtrain::dataset {

// The plans of the epochs that were last asked for. Thread-safe.
template <typename Plan>
class EpochCache {
 public:
  explicit EpochCache(std::function<Plan(int64_t epoch)> plan) : plan_(std::move(plan)) {}

  std::shared_ptr<const Plan> Get(int64_t epoch) const {
    const std::shared_ptr<Entry> entry = Find(epoch);
    // Outside the lock, so that planning the next epoch holds up no reader of this one.
    std::call_once(entry->planned, [&] { entry->plan = plan_(epoch); });
    return {entry, &entry->plan};
  }

 private:
  struct Entry {
    int64_t epoch = 0;
    std::once_flag planned;
    Plan plan;
  };

  std::shared_ptr<Entry> Find(int64_t epoch) const {
    constexpr size_t kKept = 3;
    const std::scoped_lock lock(mutex_);
    for (auto entry = recent_.begin(); entry != recent_.end(); ++entry) {
      if ((*entry)->epoch != epoch) continue;
      recent_.splice(recent_.begin(), recent_, entry);
      return recent_.front();
    }
    if (recent_.size() == kKept) recent_.pop_back();
    return recent_.emplace_front(std::make_shared<Entry>(epoch));
  }

  std::function<Plan(int64_t)> plan_;
  mutable std::mutex mutex_;
  mutable std::list<std::shared_ptr<Entry>> recent_;
};

}  // namespace vtrain::dataset
