#pragma once

#include <compare>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <ATen/ATen.h>
#include <absl/status/status.h>

#include "worker/data/row.h"
#include "worker/dataset/catalog.h"
#include "worker/dataset/plan/planner.h"
#include "worker/media/decoder_pool.h"

namespace vtrain::data {

// Uninitialised uint8 [clips, T, H, W, 3].
at::Tensor NewClips(int64_t clips, const media::Window& shape, bool pinned = false);

// What keeping all the catalog's frames would take, at that size and, unless it is 0, that rate.
int64_t BytesToCache(const dataset::Catalog& catalog, media::FrameSize size, Rational fps);

// Decodes a catalog's clips, and keeps up to `cache_bytes` of the frames of those that are cropped
// at the centre. Thread-safe.
class ClipReader {
 public:
  ClipReader(const dataset::Catalog& catalog, media::DecoderPool& decoders, int64_t cache_bytes)
      : catalog_(catalog), decoders_(decoders), room_(cache_bytes) {}

  // rgb: one of NewClips(). Its errors are the decoder pool's.
  absl::Status Read(const dataset::Clip& clip, const at::Tensor& rgb);
  // Decodes what the clip's row needs: views, and the clip itself, into `rgb` if that is defined.
  absl::Status Read(const dataset::Clip& clip, Row& row, const at::Tensor& rgb = {});

  const dataset::Catalog& catalog() const { return catalog_; }
  std::string Describe(const dataset::Clip& clip) const;

 private:
  struct Frame {
    int64_t item;
    int height, width;
    double fps;
    int64_t number;

    auto operator<=>(const Frame&) const = default;
  };

  bool CopyFromCache(const dataset::Clip& clip, uint8_t* rgb);
  // The run of frames that the clip needs and the cache lacks; none if there is no room for it.
  media::Window Missing(const dataset::Clip& clip);

  const dataset::Catalog& catalog_;
  media::DecoderPool& decoders_;
  std::mutex mutex_;
  int64_t room_;
  std::map<Frame, std::vector<uint8_t>> frames_;
};

}  // namespace vtrain::data
