#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include "worker/media/media.h"

namespace vtrain::dataset {

// What decoders have said about files, kept between runs.
//
// It is a folder of logs, and a file's log is chosen by the file's folder, so that a small dataset
// reads little of a large cache. Each record is one append with a checksum. Processes take no
// locks: whatever a race, a crash or a bad disk spoils is a miss. Thread-safe.
class ProbeCache {
 public:
  using Probed = absl::StatusOr<media::Info>;

  // $VT_INDEX_CACHE, or else vtrain/index in the user's cache folder. Empty if there is none.
  static std::filesystem::path DefaultFolder();

  explicit ProbeCache(std::filesystem::path folder, int64_t max_bytes = int64_t{1} << 30);
  // If it has added anything, it deletes the logs that were used longest ago, down to `max_bytes`.
  ~ProbeCache();

  std::optional<Probed> Find(const media::Location& location, uint64_t stamp);
  // Of the errors it keeps only those that lie in the file's bytes.
  void Remember(const media::Location& location, uint64_t stamp, const Probed& probed);
  // The first failure to write.
  absl::Status status() const;

 private:
  struct Entry {
    uint64_t location;
    uint64_t stamp;
    media::Info info;
    absl::Status problem;
  };
  struct Log {
    std::once_flag loaded;
    std::vector<Entry> entries;  // Sorted by location.
  };

  static std::string Encode(const Entry& entry);
  static std::vector<Entry> Decode(std::string_view log, size_t& damaged_bytes);
  std::filesystem::path PathOf(size_t log) const;
  std::vector<Entry> Load(size_t log) const;
  void Trim() const;

  const std::filesystem::path folder_;
  const int64_t max_bytes_;
  std::vector<Log> logs_;
  mutable std::mutex mutex_;
  absl::flat_hash_map<uint64_t, Entry> added_;
  absl::Status status_;
};

}  // namespace vtrain::dataset
