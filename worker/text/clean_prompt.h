#pragma once

#include <string>
#include <string_view>

namespace vtrain::text {

// Tidies a caption as Wan's pipelines do before they tokenise it. Unlike them, it leaves mojibake
// and the entities that HTML 5 added. Bytes that are not UTF-8 become U+FFFD.
std::string CleanPrompt(std::string_view prompt);

}  // namespace vtrain::text
