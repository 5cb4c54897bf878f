#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include <absl/status/statusor.h>

#include "worker/cache/store.h"
#include "worker/media/media.h"

namespace vtrain::cache {

// Digests of what locations hold, which do not depend on where they are. The store remembers each
// with its file's size and times, so that a file is read again only if those change. Thread-safe.
class ContentHashes {
 public:
  using Cancelled = std::function<bool()>;

  explicit ContentHashes(const Store& store) : store_(store) {}

  // It looks at the file's size and times at every call. `cancelled` may be empty.
  absl::StatusOr<std::string> Of(const media::Location& location, const Cancelled& cancelled = {});

  // How many were found to hold something else than was remembered.
  int64_t changed() const { return changed_; }

 private:
  struct Known {
    std::mutex mutex;  // Held while hashing: a table's rows share one file.
    std::string stamp;
    std::string content;
  };

  absl::StatusOr<std::string> Remembered(const media::Location& source, const Cancelled& cancelled);

  const Store& store_;
  std::mutex mutex_;
  std::map<std::string, Known> known_;
  std::atomic<int64_t> changed_ = 0;
};

}  // namespace vtrain::cache
