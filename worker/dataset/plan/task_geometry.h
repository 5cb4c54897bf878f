// The sizes and frames of the clips that the tasks of the `unified` recipe take.
#pragma once

#include <cstdint>
#include <vector>

#include "worker/media/media.h"

namespace vtrain::dataset {

// Unless `data.fps` is set.
inline constexpr const char* kTaskRate = "12";

// Sizes of about `size` squared, with sides that are multiples of `grid`: one for each of 21:9,
// 16:9, 4:3, 1:1, 3:4 and 9:16.
std::vector<media::FrameSize> TaskSizes(int32_t size, int32_t grid);

// The one of them whose aspect ratio is nearest to that of `shown`.
media::FrameSize NearestSize(media::FrameSize shown, int32_t size, int32_t grid);

// The frames of a clip of at most this length: 4k + 1.
int32_t TaskFrames(double seconds, Rational fps);

// What an edit sees of its source: the same stretch of time as its `clip`, in as many frames, and
// in the source's own NearestSize. A planned clip is never longer than its source.
media::Window SourceWindow(const media::Window& clip, const media::Info& source, int32_t size,
                           int32_t grid);

}  // namespace vtrain::dataset
