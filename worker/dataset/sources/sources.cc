#include "worker/dataset/sources/sources.h"

#include <algorithm>

#include <absl/strings/str_join.h>

#include "common/file_system.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/sources/disco_tables.h"
#include "worker/dataset/sources/discovery.h"
#include "worker/dataset/sources/file_kind.h"
#include "worker/dataset/sources/input_file.h"
#include "worker/dataset/sources/listing.h"
#include "worker/dataset/sources/manifest.h"
#include "worker/dataset/sources/parquet.h"
#include "worker/dataset/sources/strips.h"
#include "worker/dataset/sources/tar.h"
#include "worker/media/location_kinds.h"

namespace vtrain::dataset {
namespace {

// Which of a source's keys have an effect.
struct Effects {
  bool layout = true;
  bool media_column = true;
  bool caption_column = true;
  bool base = true;
  bool frames_fps = true;
};

absl::Status CheckKeys(const v1::Source& source, const Effects& effects) {
  const auto idle = [&](std::string_view key, std::string_view reason) {
    return Invalid(source.path(), ": ", key, " has no effect, since ", reason, "; remove it");
  };
  if (!effects.layout && source.layout() > v1::LAYOUT_AUTO) {
    return idle("layout", source.layout() == v1::LAYOUT_FRAMES ? "there is no folder of images"
                                                               : "this is not a folder");
  }
  if (!effects.media_column && !source.media_column().empty()) {
    return idle("media_column", "no table is read");
  }
  if (!effects.caption_column && !source.caption_column().empty()) {
    return idle("caption_column", "no table with that column is read");
  }
  if (!effects.base && !source.base().empty()) {
    return idle("base", "no manifest with relative paths is read");
  }
  if (!effects.frames_fps && source.has_frames_fps()) {
    return idle("frames_fps", "no folder of frames is read");
  }
  return absl::OkStatus();
}

absl::Status CheckTrackColumns(const Listing& listing) {
  for (const std::string_view track : spec::kTracks) {
    const std::string column = spec::ChosenColumn(listing.source, track);
    if (column.empty() || listing.used_columns.contains(track)) continue;
    return Invalid(listing.source.path(), ": columns.", track,
                   " has no effect, since no table or tar with '", Printable(column),
                   "' is read; correct or remove it");
  }
  return absl::OkStatus();
}

// As far as can be told before any file is opened.
Effects PossibleEffects(const v1::Source& source, const std::vector<Part>& parts) {
  const auto any = [&](Part::Kind kind) {
    return std::ranges::count(parts, kind, &Part::kind) > 0;
  };
  const bool table = any(Part::Kind::kTable);
  const bool manifest = table || any(Part::Kind::kList) || any(Part::Kind::kDiscoTables);
  const bool frames =
      any(Part::Kind::kFrames) || any(Part::Kind::kAnnotatedFrames) || any(Part::Kind::kStrips);
  return {.layout = source.layout() == v1::LAYOUT_FRAMES ? frames : IsFolder(source.path()),
          .media_column = table,
          .caption_column = table || any(Part::Kind::kTar),
          .base = manifest,
          .frames_fps = manifest || frames};
}

absl::Status ReadSidecar(const std::string& path, Notes& notes, Sample& sample) {
  if (path.empty()) return absl::OkStatus();
  VT_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  VT_ASSIGN_OR_RETURN(std::string caption, TextReader(file, notes).ReadCaption());
  if (!caption.empty()) sample.captions.push_back(std::move(caption));
  return absl::OkStatus();
}

void AddAnnotations(Sample& sample) {
  using Kind = media::Location::Kind;
  for (const auto& [track, kind] : {std::pair(spec::kPoseTrack, Kind::kSkeletons),
                                    std::pair(spec::kMaskTrack, Kind::kLabelledMasks)}) {
    if (!IsFolder(media::AnnotationsOf(kind)->In(sample.media.path))) continue;
    sample.tracks.push_back({std::string(track), {.kind = kind, .path = sample.media.path}});
  }
}

absl::Status ListPart(const Part& part, bool beside_media, Listing& listing) {
  if (part.kind == Part::Kind::kTar) {
    const int64_t before = listing.samples();
    const absl::Status listed = ListTar(part.path, part.name, listing);
    // A stray file that is no tar at all is no reason to refuse the videos beside it.
    const bool stray = beside_media && listing.samples() == before &&
                       (absl::IsInvalidArgument(listed) || absl::IsDataLoss(listed));
    if (stray) listing.notes.Add("not read, since it is damaged", part.name);
    return stray ? absl::OkStatus() : listed;
  }
  if (part.kind == Part::Kind::kTable || part.kind == Part::Kind::kList) {
    return ListManifest(part.path, part.name, listing);
  }
  if (part.kind == Part::Kind::kDiscoTables) return ListDiscoTables(part.path, part.name, listing);
  if (part.kind == Part::Kind::kStrips) return ListStrips(part.path, listing);
  Sample sample{.media = {.path = part.path}, .name = part.name};
  if (part.kind != Part::Kind::kMedia) sample.media = listing.FrameFolder(part.path);
  if (part.kind == Part::Kind::kAnnotatedFrames) AddAnnotations(sample);
  if (const absl::Status read = ReadSidecar(part.sidecar, listing.notes, sample); !read.ok()) {
    listing.notes.Add("has no caption, since its file is unreadable",
                      absl::StrCat(part.name, " (", read.message(), ")"));
  }
  return listing.Add(std::move(sample), "");
}

absl::Status NoVideos(const v1::Source& source, const Notes& notes) {
  std::vector<std::string> hints = notes.Lines();
  hints.insert(hints.begin(), absl::StrCat(source.path(), " holds no videos (", kVideoExtensions,
                                           ") and no images (", kImageExtensions, ")"));
  return Invalid(Printable(absl::StrJoin(hints, "; ")));
}

}  // namespace

absl::Status ListSamples(const v1::Source& source, const Listener& listener,
                         const spec::SampleNeeds& needs) {
  Listing listing(source, listener, needs);
  VT_ASSIGN_OR_RETURN(const std::vector<Part> parts, Discover(source, needs, listing.notes));
  if (!parts.empty()) VT_RETURN_IF_ERROR(CheckKeys(source, PossibleEffects(source, parts)));
  const bool media = std::ranges::count(parts, Part::Kind::kMedia, &Part::kind) > 0;
  for (const Part& part : parts) VT_RETURN_IF_ERROR(ListPart(part, media, listing));
  if (listing.samples() == 0) return NoVideos(source, listing.notes);
  VT_RETURN_IF_ERROR(CheckKeys(source, {.caption_column = listing.used_caption_column,
                                        .base = listing.used_base,
                                        .frames_fps = listing.used_frames_fps}));
  VT_RETURN_IF_ERROR(CheckTrackColumns(listing));
  listing.SendNotes();
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadTableCell(const media::Location& location) {
  VT_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(location.path));
  return ReadParquetCell(file, location.column, location.offset);
}

}  // namespace vtrain::dataset
