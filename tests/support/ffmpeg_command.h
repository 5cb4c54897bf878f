#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <absl/strings/str_split.h>

#include "common/subprocess.h"
#include "tests/support/must.h"

namespace vtrain::test {

// Runs the ffmpeg program, the oracle for media tests, and returns its standard output. `options`
// are split at spaces, and each "%" among them stands for the next of `paths`.
inline std::string Ffmpeg(std::string_view options,
                          const std::vector<std::filesystem::path>& paths) {
  std::vector<std::string> arguments{VT_FFMPEG, "-v", "error", "-y"};
  auto path = paths.begin();
  for (const std::string_view word : absl::StrSplit(options, ' ', absl::SkipEmpty())) {
    arguments.emplace_back(word == "%" ? std::string_view((path++)->native()) : word);
  }
  const Captured result = Must(RunAndCapture(arguments, "", [] { return false; }));
  CHECK(result.exit.Is(0)) << result.errors;
  return result.output;
}

// A moving test picture, 64x48.
inline std::filesystem::path MakeVideo(const std::filesystem::path& path, int frames,
                                       std::string_view options = "") {
  std::filesystem::create_directories(path.parent_path());
  Ffmpeg(absl::StrCat("-f lavfi -i testsrc2=size=64x48:rate=25 -frames:v ", frames, " ", options,
                      " %"),
         {path});
  return path;
}

}  // namespace vtrain::test
