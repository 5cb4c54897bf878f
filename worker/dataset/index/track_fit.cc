#include "worker/dataset/index/track_fit.h"

#include <cmath>

#include <absl/strings/str_format.h>

#include "common/status.h"
#include "common/text.h"
#include "worker/media/companions.h"
#include "worker/media/location_kinds.h"

namespace vtrain::dataset {
namespace {

// One crop is cut from both.
absl::Status CheckShape(const Track& track, const media::Info& info, std::string_view whose) {
  if (media::HaveSameShape(track.info, info)) return absl::OkStatus();
  return Invalid("its ", track.name, " is ", track.info.width, "x", track.info.height,
                 ", which is not the shape of ", whose, " ", info.width, "x", info.height);
}

absl::Status CheckFollows(const Track& track, const media::Info& info, bool by_time) {
  if (track.info.frames != info.frames) {
    return Invalid("it has ", Counted(info.frames, "frame"), ", and its ", track.name, " has ",
                   track.info.frames);
  }
  const double seconds = info.duration.value(), own = track.info.duration.value();
  if (by_time && !info.image && !media::IsSequence(track.media.kind) &&
      std::abs(own - seconds) > seconds / info.frames / 2) {
    return Invalid(absl::StrFormat(
        "it lasts %.2f s, and its %s %.2f s, so data.fps would pick other frames of each", seconds,
        track.name, own));
  }
  return CheckShape(track, info, "its own");
}

}  // namespace

absl::Status CheckTracksFit(const Sample& sample, const media::Info& info,
                            const spec::SampleNeeds& needs, bool by_time) {
  if (sample.caption_per_frame && std::ssize(sample.captions) != info.frames) {
    return Invalid("it has ", Counted(info.frames, "frame"), ", but ",
                   Counted(std::ssize(sample.captions), "step"));
  }
  const Track* reference = sample.track(spec::kReferenceTrack);
  for (const std::string_view name : spec::kTracks) {
    const Track* track = sample.track(name);
    if (track == nullptr) {
      if (needs.Use(name, reference != nullptr) != spec::TrackUse::kRequired) continue;
      return Invalid("it has no ", name, ", which DisCo needs");
    }
    if (spec::FollowsFrames(name)) VT_RETURN_IF_ERROR(CheckFollows(*track, info, by_time));
    if (name == spec::kReferenceMaskTrack && reference != nullptr) {
      VT_RETURN_IF_ERROR(CheckShape(*track, reference->info, "its reference's"));
    }
  }
  return absl::OkStatus();
}

}  // namespace vtrain::dataset
