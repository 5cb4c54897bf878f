#pragma once

#include <functional>

#include "worker/text/node.h"
#include "worker/text/span.h"

namespace vtrain::text {

using Normalizer = std::function<void(Span& span)>;

Normalizer ReadNormalizer(const Node& node);

}  // namespace vtrain::text
