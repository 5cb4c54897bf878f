#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/dataset/sources/notes.h"
#include "worker/dataset/sources/sources.h"

namespace vtrain::dataset {

// One pass over a source. It hands samples to the listener, and watches them in constant memory.
class Listing {
 public:
  Listing(const v1::Source& listed, const Listener& listener, const spec::SampleNeeds& wanted)
      : source(listed), needs(wanted), listener_(listener) {}

  // Of the sample's tracks, it keeps those that the job reads.
  absl::Status Add(Sample sample, std::string_view problem = "");
  int64_t samples() const { return samples_; }
  media::Location FrameFolder(std::string path);
  // Gives separate pictures the source's rate.
  media::Location Sequence(media::Location location);
  void SendNotes();

  const v1::Source& source;
  const spec::SampleNeeds needs;
  Notes notes;
  // Which of the source's keys have had an effect.
  bool used_base = false;
  bool used_caption_column = false;
  bool used_frames_fps = false;
  std::set<std::string_view> used_columns;  // By their keys.

 private:
  static constexpr size_t kNameSlots = 1 << 17;
  static constexpr size_t kCaptionSlots = 1 << 12;

  struct CaptionCount {
    size_t hash = 0;
    int64_t count = 0;
  };

  void WatchCaption(const std::string& caption);

  const Listener& listener_;
  int64_t samples_ = 0;
  bool any_caption_ = false;
  Notes if_any_caption_;
  // Newer hashes push older ones out, so in a large dataset some repeats go uncounted.
  std::vector<size_t> names_ = std::vector<size_t>(kNameSlots);
  std::vector<CaptionCount> captions_ = std::vector<CaptionCount>(kCaptionSlots);
  std::string commonest_caption_;
  int64_t commonest_count_ = 0;
};

}  // namespace vtrain::dataset
