#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/dataset/sample.h"

namespace vtrain::dataset {

// Millions of samples, in about 15 bytes each beside their text, and 55 for each track. Reading is
// thread-safe.
class SampleList {
 public:
  void Add(const Sample& sample);
  // Removes the samples that `keep` does not mark. Their text stays allocated.
  void Filter(const std::vector<bool>& keep);
  // Replaces the `info` and `frames_fps` of a sample's tracks. Other threads may meanwhile read or
  // update other samples.
  void UpdateTracks(int64_t index, std::span<const Track> tracks);

  int64_t size() const { return std::ssize(records_); }
  Sample operator[](int64_t index) const;
  // Quicker than the whole sample.
  media::Location location(int64_t index) const;
  // Whether it has neither tracks nor a caption for each frame. As quick.
  bool plain(int64_t index) const;

 private:
  struct Place {
    uint32_t block = 0;
    uint32_t offset = 0;
  };
  class Cursor;
  struct Opened;

  Place Store(std::string_view bytes);
  std::string_view From(Place place) const;
  Opened Open(int64_t index) const;
  static media::Location TakeLocation(Cursor& record, Cursor& shared, std::string_view name);
  static void TakeTracks(Opened& opened, Sample& sample);

  // Many blocks, since one that grows would for a moment need its size twice.
  std::vector<std::string> blocks_;
  std::vector<Place> records_;
  // What neighbours have in common, such as their tar or their fields' names, is stored once.
  std::vector<Place> shared_;
};

}  // namespace vtrain::dataset
