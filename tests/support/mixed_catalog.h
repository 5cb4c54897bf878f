#pragma once

#include <array>
#include <cmath>
#include <string>

#include <absl/strings/str_cat.h>

#include "common/random_key.h"
#include "worker/dataset/catalog.h"
#include "worker/dataset/plan/draws.h"

namespace vtrain::test {

// Images, videos of 1 to 12 seconds and edits of both, in five aspect ratios, with captions of 10
// to 300 letters. Nothing is on disk.
inline dataset::Catalog MixedCatalog(int count) {
  constexpr std::array<std::array<int32_t, 2>, 5> kSizes{
      {{1920, 1080}, {1280, 720}, {1080, 1920}, {1024, 1024}, {640, 480}}};
  dataset::Catalog catalog;
  for (int i = 0; i < count; ++i) {
    const RandomKey key(i);
    const auto spread = [&](const char* purpose, double least, double most) {
      return static_cast<int32_t>(least *
                                  std::pow(most / least, dataset::Uniform(key.With(purpose))));
    };
    const auto [width, height] = kSizes.at(key.Below(kSizes.size()));
    const int32_t frames = spread("frames", 24, 288);
    const media::Info info =
        i % 2 == 0 ? media::Info{.frames = 1, .width = width, .height = height, .image = true}
                   : media::Info{.frames = frames,
                                 .width = width,
                                 .height = height,
                                 .fps = 24,
                                 .duration = {frames, 24}};
    const std::string name = absl::StrCat("sample-", i);
    dataset::Sample sample{.media = {.path = name},
                           .name = name,
                           .captions = {std::string(spread("caption", 10, 300), 'a')}};
    if (i % 8 >= 6) sample.tracks.push_back({"source", {.path = name + "-source"}, info});
    catalog.Add(sample, {info});
  }
  return catalog;
}

}  // namespace vtrain::test
