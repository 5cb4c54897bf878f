#pragma once

#include <functional>
#include <vector>

#include "worker/text/node.h"
#include "worker/text/span.h"

namespace vtrain::text {

// Cuts a span that is not empty into words, none of them empty. No token crosses a cut.
using PreTokenizer = std::function<void(const Span& span, std::vector<Span>& words)>;

PreTokenizer ReadPreTokenizer(const Node& node);

}  // namespace vtrain::text
