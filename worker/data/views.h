#pragma once

#include <absl/status/status.h>

#include "worker/data/row.h"
#include "worker/media/decoder_pool.h"

namespace vtrain::data {

// Gives pixels to the row's views that need and lack them. Its errors are the decoder pool's, and
// name the view.
absl::Status DecodeViews(Row& row, media::DecoderPool& decoders);

}  // namespace vtrain::data
