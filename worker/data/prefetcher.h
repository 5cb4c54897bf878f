#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

namespace vtrain::data {

struct PrefetchOptions {
  int threads = 1;
  // The most items that are made before they are asked for.
  int ahead = 2;
};

// Makes items 0 to count - 1 on background threads and hands them to one consumer, in order.
template <typename Item>
class Prefetcher {
 public:
  Prefetcher(int64_t count, PrefetchOptions options, std::function<Item(int64_t)> make)
      : count_(count), ahead_(std::max(1, options.ahead)), make_(std::move(make)) {
    for (int i = 0; i < std::max(1, options.threads); ++i) {
      threads_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
    }
  }

  // Throws what `make` threw.
  Item Next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return items_.contains(taken_); });
    std::future<Item> item = std::move(items_.extract(taken_++).mapped());
    changed_.notify_all();
    lock.unlock();
    return item.get();
  }

 private:
  void Work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    const auto has_room = [this] { return begun_ < std::min(count_, taken_ + ahead_); };
    while (changed_.wait(lock, stop, has_room) && !stop.stop_requested()) {
      const int64_t index = begun_++;
      std::packaged_task<Item()> task([&] { return make_(index); });
      items_[index] = task.get_future();
      changed_.notify_all();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  const int64_t count_;
  const int64_t ahead_;
  const std::function<Item(int64_t)> make_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int64_t begun_ = 0;
  int64_t taken_ = 0;
  std::map<int64_t, std::future<Item>> items_;
  std::vector<std::jthread> threads_;
};

}  // namespace vtrain::data
