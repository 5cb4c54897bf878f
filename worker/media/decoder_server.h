#pragma once

#include "worker/media/media_reader.h"

namespace vtrain::media {

// The whole life of a process that a DecoderPool has started; returns its exit code. Requests come
// over a socket on standard input, and pixels go to a file in memory on standard output. It takes
// no arguments. Without `read_cell`, the cells of tables are refused.
int ServeDecoder(CellReader read_cell = nullptr);

}  // namespace vtrain::media
