// Tells the user how a long download is going.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <absl/time/time.h>

namespace vtrain::checkpoint {

// For the whole process, from now on; an empty function stops it. `say` gets one line at a time,
// such as "downloading X: 1.2 of 9.8 GB, 110 MB/s", on the thread that downloads.
void OnDownloadProgress(std::function<void(const std::string&)> say);

// Speaks of one file at the start, every ten seconds and at the end, unless the file is small.
class DownloadMeter {
 public:
  DownloadMeter(std::string name, int64_t size);

  // Only once in a process, whose peers are likely to hold one file after another.
  void WaitingForAnother() const;
  // `have` is the number of bytes on disk. The first call is the start.
  void Update(int64_t have, absl::Time now);
  void Finish(absl::Time now);

 private:
  void Say(const std::string& news) const;
  void SayAmount(int64_t have, absl::Time now);

  std::string name_;
  int64_t size_;
  int64_t last_have_ = 0;
  absl::Time last_time_ = absl::InfinitePast();
};

}  // namespace vtrain::checkpoint
