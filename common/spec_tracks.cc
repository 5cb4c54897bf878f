#include "common/spec_tracks.h"

#include <algorithm>

#include "common/spec_fields.h"
#include "common/tasks.h"

namespace vtrain::spec {

std::string ChosenColumn(const v1::Source& source, std::string_view track) {
  return GetAsText(source.columns(), *v1::TrackColumns::descriptor()->FindFieldByName(track));
}

SampleNeeds::SampleNeeds(const v1::JobSpec& spec) {
  if (spec.diffusion().has_disco()) {
    reader_ = Reader::kDisco;
    poses_ = spec.diffusion().disco().stage() != 1;
  } else if (spec.diffusion().has_show_how_to()) {
    reader_ = Reader::kShowHowTo;
  } else if (spec.has_unified()) {
    reader_ = Reader::kUnified;
    edits_ = std::ranges::any_of(spec.unified().tasks(), IsEdit, &v1::Task::kind);
  } else if (spec.recipe_case() != v1::JobSpec::RECIPE_NOT_SET) {
    reader_ = Reader::kOther;
  }
}

TrackUse SampleNeeds::Use(std::string_view track, bool has_reference) const {
  if (reader_ == Reader::kNoJob) return TrackUse::kOptional;
  if (track == kSourceTrack) return edits_ ? TrackUse::kOptional : TrackUse::kUnread;
  if (reader_ != Reader::kDisco) return TrackUse::kUnread;
  if (track == kReferenceTrack) return TrackUse::kOptional;
  const bool required =
      track == kPoseTrack ? poses_ : track == (has_reference ? kReferenceMaskTrack : kMaskTrack);
  return required ? TrackUse::kRequired : TrackUse::kUnread;
}

bool SampleNeeds::MayRead(std::string_view track) const {
  return Use(track, false) != TrackUse::kUnread || Use(track, true) != TrackUse::kUnread;
}

}  // namespace vtrain::spec
