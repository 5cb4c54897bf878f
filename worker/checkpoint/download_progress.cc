#include "worker/checkpoint/download_progress.h"

#include <atomic>
#include <mutex>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

namespace vtrain::checkpoint {
namespace {

constexpr int64_t kBigBytes = 16'000'000;
constexpr absl::Duration kInterval = absl::Seconds(10);

struct Listener {
  std::mutex mutex;
  std::function<void(const std::string&)> say;
};

Listener& TheListener() {
  static Listener listener;
  return listener;
}

}  // namespace

void OnDownloadProgress(std::function<void(const std::string&)> say) {
  const std::scoped_lock lock(TheListener().mutex);
  TheListener().say = std::move(say);
}

DownloadMeter::DownloadMeter(std::string name, int64_t size)
    : name_(std::move(name)), size_(size) {}

void DownloadMeter::WaitingForAnother() const {
  static std::atomic<bool> said = false;
  if (size_ >= kBigBytes && !said.exchange(true)) Say("waiting for another process to finish it");
}

void DownloadMeter::Update(int64_t have, absl::Time now) {
  if (now - last_time_ >= kInterval) SayAmount(have, now);
}

void DownloadMeter::Finish(absl::Time now) { SayAmount(size_, now); }

void DownloadMeter::Say(const std::string& news) const {
  const std::scoped_lock lock(TheListener().mutex);
  if (TheListener().say) TheListener().say(absl::StrCat("downloading ", name_, ": ", news));
}

void DownloadMeter::SayAmount(int64_t have, absl::Time now) {
  if (size_ < kBigBytes) return;
  const auto done = static_cast<double>(have), all = static_cast<double>(size_);
  std::string news = all >= 1e9 ? absl::StrFormat("%.1f of %.1f GB", done / 1e9, all / 1e9)
                                : absl::StrFormat("%.0f of %.0f MB", done / 1e6, all / 1e6);
  if (last_time_ != absl::InfinitePast() && now > last_time_ && have >= last_have_) {
    const double rate =
        static_cast<double>(have - last_have_) / 1e6 / absl::ToDoubleSeconds(now - last_time_);
    absl::StrAppendFormat(&news, ", %.*f MB/s", rate < 10 ? 1 : 0, rate);
  }
  Say(news);
  last_have_ = have;
  last_time_ = now;
}

}  // namespace vtrain::checkpoint
