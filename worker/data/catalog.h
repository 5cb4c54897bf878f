// Which videos a job has, and how long they are.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace vtrain::data {

struct Video {
  std::filesystem::path path;
  int64_t frames = 0;
  double fps = 0;
};

struct Catalog {
  std::vector<Video> videos;
  // "path: problem" for each file that is not among them.
  std::vector<std::string> left_out;

  void Append(const Catalog& other);

  std::string ToJson() const;
  static absl::StatusOr<Catalog> FromJson(const std::string& text);
};

struct IndexOptions {
  int64_t min_frames = 1;
  // Only find out whether there is a usable video.
  bool first_is_enough = false;
  std::function<bool()> cancelled = [] { return false; };
};

// Indexes a file, or a folder at any depth, in order of path. No usable video is an error.
absl::StatusOr<Catalog> IndexSource(const std::filesystem::path& source,
                                    const IndexOptions& options);

}  // namespace vtrain::data
