// A list of paths, and a list of captions in the same order.
#pragma once

#include <array>

#include <absl/status/status.h>

#include "worker/dataset/sources/input_file.h"
#include "worker/dataset/sources/row.h"

namespace vtrain::dataset {

inline constexpr std::array kPathLists{"videos.txt", "video.txt", "images.txt", "image.txt"};
inline constexpr std::array kCaptionLists{"prompt.txt", "prompts.txt", "caption.txt",
                                          "captions.txt"};

// Gives rows of `path` and, if the list has a usual name and one of captions lies beside it,
// `caption`.
absl::Status ReadLists(const InputFile& paths, Notes& notes, const RowSink& sink);

}  // namespace vtrain::dataset
