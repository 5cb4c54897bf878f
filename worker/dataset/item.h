#pragma once

#include <cstdint>

#include "worker/media/media.h"

namespace vtrain::dataset {

// All that planning knows of a usable sample.
struct Item : media::Info {
  int32_t source = 0;  // Its source's place in the spec's list.
};

}  // namespace vtrain::dataset
