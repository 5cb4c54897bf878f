// Which files the kinds of Location stand for.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "worker/media/media.h"

namespace vtrain::media {

// Whether its frames are separate pictures, which Location::frames_fps gives a rate.
inline bool IsSequence(Location::Kind kind) {
  return kind != Location::Kind::kFile && kind != Location::Kind::kByteRange &&
         kind != Location::Kind::kTableCell;
}

// Files that each belong to one of a folder's frames: `FOLDER/NAME` has `FOLDER/folder/NAMEending`.
struct Annotations {
  std::string_view folder;
  std::string_view ending;

  std::string In(const std::filesystem::path& frames) const { return frames / folder; }
};

inline std::optional<Annotations> AnnotationsOf(Location::Kind kind) {
  if (kind == Location::Kind::kSkeletons) return Annotations{"openpose_json", ".json"};
  if (kind == Location::Kind::kLabelledMasks) return Annotations{"groundsam", ".mask.jpg"};
  return std::nullopt;
}

// The extension of the file that lists where each row of a TSV file starts. It is the `column` of a
// Location of kind kEncodedRows if that file can be trusted.
inline constexpr std::string_view kLineIndex = "lineidx";

inline std::string LineIndexOf(std::filesystem::path tsv) {
  return tsv.replace_extension(kLineIndex);
}

}  // namespace vtrain::media
