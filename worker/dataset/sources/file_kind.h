#pragma once

#include <string_view>

namespace vtrain::dataset {

enum class FileKind {
  kOther,
  kVideo,
  kImage,
  kTar,
  kCompressed,
  kCsv,
  kJson,
  kParquet,
  kSpreadsheet,
  kText,
};

// By the extension alone, in any letter case.
FileKind KindOf(std::string_view path);

inline bool IsMedia(FileKind kind) { return kind == FileKind::kVideo || kind == FileKind::kImage; }

// What follows the last slash.
inline std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// What precedes the extension, which `path` has.
inline std::string_view Stem(std::string_view path) { return path.substr(0, path.rfind('.')); }

inline constexpr std::string_view kVideoExtensions =
    ".mp4 .mov .mkv .webm .avi .m4v .mpg .mpeg .ts .mts .m2ts .flv .wmv .ogv .mxf .3gp .gif .y4m";
inline constexpr std::string_view kImageExtensions = ".jpg .jpeg .png .webp .bmp .tif .tiff";

}  // namespace vtrain::dataset
