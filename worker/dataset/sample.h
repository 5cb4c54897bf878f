#pragma once

#include <string>
#include <utility>
#include <vector>

#include "worker/media/media.h"

namespace vtrain::dataset {

// One entry of a dataset. All its text is UTF-8, but for the location's path.
struct Sample {
  media::Location media;
  // Stays the same when the dataset moves: the path within it, as in "a/b.mp4" or "0.tar/b.mp4".
  std::string name;
  std::vector<std::string> captions;
  // A manifest's other columns, by name, as text.
  std::vector<std::pair<std::string, std::string>> fields;
};

// The file as messages name it: its path, with the member or row if it has one.
inline std::string Describe(const Sample& sample) {
  using Kind = media::Location::Kind;
  const bool inner = sample.media.kind == Kind::kByteRange || sample.media.kind == Kind::kTableCell;
  return inner ? sample.media.path + " (" + sample.name + ")" : sample.media.path;
}

}  // namespace vtrain::dataset
