#pragma once

#include <cstdint>

#include "common/random_key.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/dataset/item.h"

namespace vtrain::dataset {

// Chooses a clip's frames and crop, by a resolved spec's rate, strides, starts and crop.
class FrameSampler {
 public:
  explicit FrameSampler(const v1::Data& data);

  // The rate at which frames are numbered, or 0 for the file's own frames.
  Rational fps() const { return fps_; }
  // At that rate.
  int64_t Frames(const Item& item) const;
  int32_t SmallestStride(const Item& item) const;
  // The frames of the longest clip that the item can fill.
  int64_t LongestClip(const Item& item) const;

  // Any window that fits. `frames` is at most LongestClip.
  media::Window Draw(const Item& item, int32_t frames, media::FrameSize size, RandomKey key) const;
  // The `number`th of the centred windows that follow each other at the smallest stride.
  media::Window Tile(const Item& item, int32_t frames, media::FrameSize size, int64_t number) const;

 private:
  void Crop(const Item& item, RandomKey key, media::Window& window) const;

  Rational fps_;
  double max_fps_;
  int32_t stride_;
  int32_t max_stride_;
  int32_t starts_;  // 0 for any.
  bool random_crop_;
  double min_crop_area_;
};

}  // namespace vtrain::dataset
