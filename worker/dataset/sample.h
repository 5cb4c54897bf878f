#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/media/media.h"

namespace vtrain::dataset {

// Further pictures of a sample. A pose and a mask have its frames, in its aspect ratio.
struct Track {
  std::string name;  // A key of v1::TrackColumns.
  media::Location media;
  media::Info info;  // Once it has been probed.
};

// One entry of a dataset. All its text is UTF-8, but for the location's path.
struct Sample {
  media::Location media;
  // Stays the same when the dataset moves: the path within it, as in "a/b.mp4" or "0.tar/b.mp4".
  std::string name;
  std::vector<std::string> captions;
  // A manifest's other columns, by name, as text.
  std::vector<std::pair<std::string, std::string>> fields;
  // The captions are no alternatives: each belongs to the frame of its number.
  bool caption_per_frame = false;
  std::vector<Track> tracks;  // Only those that the job reads.

  // Null if it has none.
  const Track* track(std::string_view track_name) const {
    const auto found = std::ranges::find(tracks, track_name, &Track::name);
    return found == tracks.end() ? nullptr : &*found;
  }
};

// The file as messages name it: its path, with the member or row if it has one.
inline std::string Describe(const Sample& sample) {
  using Kind = media::Location::Kind;
  const Kind kind = sample.media.kind;
  const bool inner =
      kind == Kind::kByteRange || kind == Kind::kTableCell || kind == Kind::kEncodedRows;
  return inner ? sample.media.path + " (" + sample.name + ")" : sample.media.path;
}

}  // namespace vtrain::dataset
