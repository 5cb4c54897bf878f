#pragma once

namespace vtrain::media {

// Raise it with any change to the pixels that a window of a file gives: caches of latents are keyed
// by it.
inline constexpr int kDecodingVersion = 1;

}  // namespace vtrain::media
