#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "common/status.h"
#include "tests/support/ffmpeg_command.h"
#include "tests/support/temporary_folder.h"
#include "worker/media/media_reader.h"

namespace vtrain::media {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Ffmpeg;
using test::MakeVideo;
using test::Must;

inline constexpr FrameSize kNative{48, 64};  // MakeVideo's.

// `source` is a MediaReader or a DecoderPool.
template <typename Source>
absl::StatusOr<std::string> Pixels(Source& source, const Location& location, const Window& window) {
  std::string rgb(window.bytes(), '\0');
  VT_RETURN_IF_ERROR(source.Decode(location, window, reinterpret_cast<uint8_t*>(rgb.data())));
  return rgb;
}

inline MediaReader NewReader() {
  return MediaReader([](const std::string&) { return absl::OkStatus(); });
}

inline absl::StatusOr<Info> Probe(const fs::path& path) {
  return NewReader().Probe({.path = path});
}

inline absl::StatusOr<std::string> Read(const fs::path& path, const Window& window) {
  MediaReader reader = NewReader();
  return Pixels(reader, {.path = path}, window);
}

// FFmpeg's filter that scales as vtrain does. `size` is "WIDTH:HEIGHT". It has to be told where
// chroma samples lie, which is on the left in MPEG's codecs.
inline std::string Scale(std::string_view size = "iw:ih", std::string_view chroma = "center") {
  return absl::StrCat("scale=", size, ":in_chroma_loc=", chroma,
                      ":flags=bicubic+accurate_rnd+full_chroma_int:param0=0:param1=0.5");
}

// All frames as the ffmpeg program shows them after `filters`.
inline std::string Oracle(const fs::path& path, const std::string& filters = Scale()) {
  return Ffmpeg("-i % -fps_mode passthrough -vf " + filters + " -pix_fmt rgb24 -f rawvideo -",
                {path});
}

inline double MeanDifference(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return 255;
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    sum += std::abs(static_cast<uint8_t>(a[i]) - static_cast<uint8_t>(b[i]));
  }
  return sum / static_cast<double>(a.size());
}

class MediaFixture : public testing::Test {
 protected:
  fs::path Path(const std::string& name) const { return folder_.path() / name; }

  fs::path Write(const std::string& name, std::string_view bytes) const {
    CHECK_OK(FileSystem().WriteFile(Path(name), bytes));
    return Path(name);
  }

  // One run of ffmpeg, which is slow to start, writes `input` to each file with its own options.
  using Outputs = std::vector<std::pair<std::string, std::string>>;
  void MakeAll(std::string input, const Outputs& outputs, std::string_view each = "") const {
    std::vector<fs::path> paths;
    for (const auto& [name, options] : outputs) {
      absl::StrAppend(&input, " ", each, " ", options, " %");
      paths.push_back(Path(name));
    }
    Ffmpeg(input, paths);
  }

 private:
  test::TemporaryFolder folder_;
};

inline constexpr const char* kTestPicture = "-f lavfi -i testsrc2=size=64x48:rate=25";

}  // namespace vtrain::media
