#include "worker/dataset/sources/listing.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/progress.h"
#include "common/text.h"

namespace vtrain::dataset {
namespace {

constexpr int64_t kSuspiciousRepeats = 1000;

void KeepTracksThatAreRead(const spec::SampleNeeds& needs, Sample& sample) {
  const bool has_reference = sample.track(spec::kReferenceTrack) != nullptr;
  std::erase_if(sample.tracks, [&](const Track& track) {
    return needs.Use(track.name, has_reference) == spec::TrackUse::kUnread;
  });
  std::ranges::sort(sample.tracks, {}, [](const Track& track) {
    return std::ranges::find(spec::kTracks, track.name);
  });
}

}  // namespace

absl::Status Listing::Add(Sample sample, std::string_view problem) {
  progress::Tick();
  ++samples_;
  if (std::ranges::any_of(sample.name, [](unsigned char c) { return c >= 0x80; })) {
    sample.name = ValidUtf8(sample.name);
  }
  if (!sample.tracks.empty()) KeepTracksThatAreRead(needs, sample);
  if (!problem.empty()) return listener_.on_sample(std::move(sample), Printable(problem));

  const size_t hash = std::hash<std::string>()(sample.name);
  if (std::exchange(names_[hash % kNameSlots], hash) == hash) {
    notes.Add("listed more than once, and used as often", sample.name);
  }
  if (sample.captions.empty()) {
    if_any_caption_.Add("no caption, though others have one", sample.name);
  } else {
    any_caption_ = true;
    WatchCaption(sample.captions.front());
  }
  return listener_.on_sample(std::move(sample), "");
}

// A majority vote in each slot, which never counts too many.
void Listing::WatchCaption(const std::string& caption) {
  const size_t hash = std::hash<std::string>()(caption);
  CaptionCount& slot = captions_[hash % kCaptionSlots];
  if (slot.count == 0) slot.hash = hash;
  slot.count += slot.hash == hash ? 1 : -1;
  if (slot.count > commonest_count_) {
    commonest_count_ = slot.count;
    commonest_caption_ = caption;
  }
}

media::Location Listing::FrameFolder(std::string path) {
  return Sequence({.kind = media::Location::Kind::kFrameFolder, .path = std::move(path)});
}

media::Location Listing::Sequence(media::Location location) {
  used_frames_fps = true;
  if (source.has_frames_fps()) location.frames_fps = source.frames_fps();
  return location;
}

void Listing::SendNotes() {
  if (commonest_count_ >= kSuspiciousRepeats) {
    notes.Add(absl::StrCat("at least ", commonest_count_, " samples have the same caption"),
              commonest_caption_.substr(0, 100));
  }
  const auto send = [&](const Notes& some) {
    for (const std::string& line : some.Lines()) {
      listener_.on_note(Printable(absl::StrCat(source.path(), ": ", line)));
    }
  };
  send(notes);
  if (any_caption_) send(if_any_caption_);
}

}  // namespace vtrain::dataset
