// What a job reads of a sample, besides its media and its captions.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

inline constexpr std::string_view kPoseTrack = "pose";
inline constexpr std::string_view kMaskTrack = "mask";
inline constexpr std::string_view kReferenceTrack = "reference";
inline constexpr std::string_view kReferenceMaskTrack = "reference_mask";
inline constexpr std::string_view kSourceTrack = "source";
// The keys of v1::TrackColumns, in the order in which a sample has them.
inline constexpr std::array kTracks{kPoseTrack, kMaskTrack, kReferenceTrack, kReferenceMaskTrack,
                                    kSourceTrack};

// Whether the track has a picture for each of its sample's frames.
inline bool FollowsFrames(std::string_view track) {
  return track == kPoseTrack || track == kMaskTrack;
}

// The column that the source names for one of kTracks, or "".
std::string ChosenColumn(const v1::Source& source, std::string_view track);

enum class TrackUse : uint8_t { kUnread, kOptional, kRequired };

class SampleNeeds {
 public:
  // Without a job, or of a spec without a recipe: every track is read, and none is required.
  SampleNeeds() = default;
  explicit SampleNeeds(const v1::JobSpec& spec);

  // For a sample with or without the track `reference`, whose mask replaces the sample's own.
  TrackUse Use(std::string_view track, bool has_reference) const;
  // For any sample.
  bool MayRead(std::string_view track) const;

  bool has_job() const { return reader_ != Reader::kNoJob; }
  // Whether a tar's KEY.pose.mp4 is no sample of its own, even if it is not read.
  bool knows_tracks() const { return reader_ != Reader::kOther && !frame_captions(); }
  bool ignores_captions() const { return reader_ == Reader::kDisco; }
  bool frame_captions() const { return reader_ == Reader::kShowHowTo; }
  // Whether it reads the fields `instruction` and `question`, and takes an answer as the caption.
  bool questions() const { return reader_ == Reader::kUnified; }

 private:
  enum class Reader : uint8_t { kNoJob, kDisco, kShowHowTo, kUnified, kOther };

  Reader reader_ = Reader::kNoJob;
  bool poses_ = false;
  bool edits_ = false;
};

}  // namespace vtrain::spec
