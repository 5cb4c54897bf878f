#pragma once

#include <string>
#include <string_view>

namespace vtrain::text {

// A stretch of a caption on its way to the model: always valid UTF-8.
struct Span {
  std::string text;
  bool opens_caption = false;

  // `part` is a view into `text`.
  Span Part(std::string_view part) const {
    return {std::string(part), opens_caption && part.data() == text.data()};
  }
};

}  // namespace vtrain::text
