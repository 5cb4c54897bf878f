#include "worker/data/catalog.h"

#include <algorithm>
#include <array>
#include <set>
#include <thread>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include "common/file_system.h"
#include "common/progress.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/data/prefetcher.h"
#include "worker/media/video_reader.h"

namespace vtrain::data {
namespace {

namespace fs = std::filesystem;

constexpr int kFormatVersion = 1;
constexpr std::array kExtensions{".mp4", ".mov",  ".mkv", ".webm", ".avi",  ".m4v",
                                 ".mpg", ".mpeg", ".ts",  ".mts",  ".m2ts", ".flv",
                                 ".wmv", ".ogv",  ".mxf", ".3gp",  ".gif",  ".y4m"};

bool HasVideoExtension(const fs::path& path) {
  return std::ranges::count(kExtensions, absl::AsciiStrToLower(path.extension().string())) > 0;
}

// Follows links, each folder once. Hidden names, such as macOS's ._ files, are not data.
absl::Status FindVideos(const fs::path& folder, std::set<fs::path>& seen,
                        std::vector<fs::path>& files) {
  // Nor are the samples in a run folder, which show held-out clips.
  if (Exists(folder / "attempts/.lock")) return absl::OkStatus();
  std::error_code ignored;
  if (!seen.insert(fs::canonical(folder, ignored)).second) return absl::OkStatus();
  VT_ASSIGN_OR_RETURN(const std::vector<fs::path> entries, ListFolder(folder));
  for (const fs::path& entry : entries) {
    progress::Tick();
    if (entry.filename().string().starts_with('.') || entry.filename() == "lost+found") continue;
    if (IsFolder(entry)) {
      VT_RETURN_IF_ERROR(FindVideos(entry, seen, files));
    } else if (HasVideoExtension(entry)) {
      files.push_back(entry);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Video> Inspect(const fs::path& path, int64_t min_frames) {
  progress::Tick();
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return Damaged("it is not a regular file");
  VT_ASSIGN_OR_RETURN(const media::Timeline timeline, media::ScanVideo(path));
  if (timeline.frames < min_frames) {
    return Damaged("it has ", Counted(timeline.frames, "frame"), ", and a clip needs ", min_frames);
  }
  return Video{path, timeline.frames, timeline.fps > 0 ? timeline.fps : 0};
}

}  // namespace

void Catalog::Append(const Catalog& other) {
  videos.insert(videos.end(), other.videos.begin(), other.videos.end());
  left_out.insert(left_out.end(), other.left_out.begin(), other.left_out.end());
}

std::string Catalog::ToJson() const {
  nlohmann::json list = nlohmann::json::array();
  for (const Video& video : videos) {
    // JSON has no way to hold a file name that is not UTF-8.
    const std::string path = video.path;
    const bool plain = ValidUtf8(path) == path;
    list.push_back({{plain ? "path" : "escaped_path", plain ? path : absl::CEscape(path)},
                    {"frames", video.frames},
                    {"fps", video.fps}});
  }
  return nlohmann::json{
      {"format_version", kFormatVersion}, {"videos", list}, {"left_out", left_out}}
      .dump(1);
}

absl::StatusOr<Catalog> Catalog::FromJson(const std::string& text) try {
  const nlohmann::json json = nlohmann::json::parse(text);
  if (json.at("format_version") != kFormatVersion) return Refused("a newer vtrain wrote it");
  Catalog catalog{.left_out = json.at("left_out")};
  for (const nlohmann::json& video : json.at("videos")) {
    std::string path = video.value("path", "");
    if (path.empty() && !absl::CUnescape(video.at("escaped_path").get<std::string>(), &path)) {
      return Damaged("a path in it is damaged");
    }
    catalog.videos.push_back({path, video.at("frames"), video.at("fps")});
  }
  return catalog;
} catch (const nlohmann::json::exception& error) {
  return Damaged("it is damaged: ", error.what());
}

absl::StatusOr<Catalog> IndexSource(const fs::path& source, const IndexOptions& options) {
  if (!Exists(source)) return Invalid(source.string(), " does not exist");
  std::vector<fs::path> files;
  if (std::set<fs::path> seen; IsFolder(source)) {
    VT_RETURN_IF_ERROR(FindVideos(source, seen, files));
  } else {
    files.push_back(source);
  }
  if (files.empty()) {
    return Invalid(source.string(), " holds no videos (", absl::StrJoin(kExtensions, " "), ")");
  }
  const int threads =
      options.first_is_enough ? 1 : static_cast<int>(std::thread::hardware_concurrency());
  Prefetcher<absl::StatusOr<Video>> inspected(
      std::ssize(files), {.threads = threads, .ahead = 4 * threads},
      [&](int64_t i) { return Inspect(files[i], options.min_frames); });
  Catalog catalog;
  for (const fs::path& file : files) {
    if (options.cancelled()) return absl::CancelledError("stopped while indexing");
    if (const absl::StatusOr<Video> video = inspected.Next(); video.ok()) {
      catalog.videos.push_back(*video);
      if (options.first_is_enough) break;
    } else {
      catalog.left_out.push_back(ValidUtf8(About(file.string(), video.status()).message()));
    }
  }
  if (!catalog.videos.empty()) return catalog;
  return Invalid("no usable video among ", Counted(std::ssize(files), "file"), "; ",
                 catalog.left_out.front());
}

}  // namespace vtrain::data
