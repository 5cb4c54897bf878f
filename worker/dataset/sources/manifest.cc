#include "worker/dataset/sources/manifest.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "common/file_system.h"
#include "common/status.h"
#include "worker/dataset/sources/columns.h"
#include "worker/dataset/sources/csv.h"
#include "worker/dataset/sources/file_kind.h"
#include "worker/dataset/sources/json.h"
#include "worker/dataset/sources/lists.h"
#include "worker/dataset/sources/parquet.h"
#include "worker/dataset/sources/row_parts.h"
#include "worker/dataset/sources/tar.h"

namespace vtrain::dataset {
namespace {

// With its slash, or empty.
std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

// Why a path, as it is written, can lead to no file here; or "".
std::string_view Flaw(std::string_view path) {
  if (std::ranges::any_of(path, [](unsigned char c) { return c < ' '; })) {
    return "the path holds a control character; in JSON, write a backslash twice";
  }
  const size_t colon = path.find(':');
  if (colon == std::string_view::npos) return "";
  const std::string_view rest = path.substr(colon + 1);
  if (colon == 1 && absl::ascii_isalpha(path[0]) &&
      (rest.starts_with('\\') || rest.starts_with('/'))) {
    return "the path is on a Windows drive; make it relative to the manifest";
  }
  return rest.starts_with("//") ? "it is a URL; download the file, and give its path" : "";
}

// Keeps "..", whose meaning depends on links.
std::string Tidy(std::string_view written) {
  std::string path(written);
  std::ranges::replace(path, '\\', '/');
  for (const std::string_view needless : {"//", "/./"}) {
    for (size_t i = 0; (i = path.find(needless, i)) != std::string::npos;) {
      path.erase(i, needless.size() - 1);
    }
  }
  if (path.size() > 2 && path.starts_with("./")) path.erase(0, 2);
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

class Manifest {
 public:
  Manifest(const std::string& path, const std::string& name, Listing& listing)
      : path_(path), name_(name), listing_(listing), source_(listing.source) {}

  absl::Status List() {
    VT_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path_));
    if (BaseName(path_) == "captions.json") VT_RETURN_IF_ERROR(FindMediaInTars());
    const absl::Status read = ReadRows(file);
    if (absl::IsInvalidArgument(read) && !media_.seen() && path_ != source_.path()) {
      return Invalid(read.message(), "; if it is not a manifest, set layout: tree");
    }
    VT_RETURN_IF_ERROR(read);
    listing_.used_caption_column |= captions_.seen();
    if (first_columns_.empty() || captions_.seen()) return absl::OkStatus();
    const std::string missing = captions_.Missing(first_columns_);
    if (!source_.caption_column().empty()) return Invalid(path_, ": ", missing);
    if (parts_.saw_frame_captions() || listing_.needs.ignores_captions()) return absl::OkStatus();
    listing_.notes.Add("no captions", absl::StrCat(name_, " (", missing, ")"));
    return absl::OkStatus();
  }

 private:
  absl::Status ReadRows(const InputFile& file) {
    const RowSink sink = [this](const Row& row) { return Add(row); };
    if (kind_ == FileKind::kCsv) return ReadCsv(file, source_, listing_.notes, sink);
    if (kind_ == FileKind::kParquet) return ReadParquet(file, sink);
    if (kind_ == FileKind::kText) return ReadLists(file, listing_.notes, sink);
    TextReader reader(file, listing_.notes);
    return ReadJson(reader, sink);
  }

  // diffusion-pipe's captions.json may name the members of tars.
  absl::Status FindMediaInTars() {
    VT_ASSIGN_OR_RETURN(const auto entries, ListFolder(base_.empty() ? "." : base_));
    for (const std::string tar : entries) {
      if (KindOf(tar) != FileKind::kTar || BaseName(tar).starts_with('.')) continue;
      VT_RETURN_IF_ERROR(FindTarMedia(tar, [&](const std::string& member, media::Location where) {
        in_tars_.emplace(member, std::move(where));
      }));
    }
    return absl::OkStatus();
  }

  std::string Place(const std::string& file, const Row& row) const {
    return absl::StrCat(file, kind_ == FileKind::kParquet ? "/row " : ":", row.number);
  }

  absl::Status Add(const Row& row) {
    Sample sample;
    absl::Status problem;
    const absl::StatusOr<const Cell*> media = Interpret(row, sample, problem);
    if (!media.ok()) return About(Place(path_, row), media.status());
    const Cell* cell = *media;
    if (cell != nullptr && cell->kind == Cell::Kind::kBytes) {
      sample.media = PlaceOfBytes(row, *cell);
      sample.name = Place(name_, row);
      return listing_.Add(std::move(sample), problem.message());
    }
    const bool is_text = cell != nullptr && cell->kind == Cell::Kind::kText;
    const std::string_view written = is_text ? Trim(cell->text) : "";
    if (written.empty()) {
      if (std::ranges::all_of(row.cells, &Cell::empty)) return absl::OkStatus();
      sample.media.path = Place(path_, row);
      sample.name = Place(name_, row);
      return listing_.Add(std::move(sample), "the row has no path");
    }
    if (const std::string_view flaw = Flaw(written); !flaw.empty()) {
      sample.media.path = sample.name = written;
      return listing_.Add(std::move(sample), absl::StrCat(flaw, " (", Place(path_, row), ")"));
    }
    const std::string path = Tidy(written);
    if (BaseName(path).starts_with("._")) {
      listing_.notes.Add("macOS's ._ files are not media, and are passed over", Place(name_, row));
      return absl::OkStatus();
    }
    VT_RETURN_IF_ERROR(Locate(path, row, sample));
    return listing_.Add(std::move(sample), problem.message());
  }

  media::Location PlaceOfBytes(const Row& row, const Cell& cell) const {
    return {.kind = media::Location::Kind::kTableCell,
            .path = path_,
            .offset = row.number - 1,
            .column = cell.text};
  }

  // A table that also has a usual column is Lance's only to jobs that may train on its tasks.
  bool IsLances(const Row& first) const {
    if (kind_ != FileKind::kParquet || !source_.media_column().empty()) return false;
    const Column lances = Column::OfLanceMedia();
    bool usual = false, named = false, filled = false;
    for (const Cell& cell : first.cells) {
      usual |= media_.Matches(cell.name);
      named |= lances.Matches(cell.name);
      filled |= lances.Matches(cell.name) && cell.kind == Cell::Kind::kBytes;
    }
    return usual ? filled && (listing_.needs.questions() || !listing_.needs.has_job()) : named;
  }

  // Gives the sample its captions, tracks and fields, and returns the cell of its media, if any.
  // `problem` spoils only this sample.
  absl::StatusOr<const Cell*> Interpret(const Row& row, Sample& sample, absl::Status& problem) {
    if (first_columns_.empty() && IsLances(row)) {
      media_ = Column::OfLanceMedia();
      captions_ = Column::OfCaptions(source_, Column::Answers::kFirst);
    }
    VT_ASSIGN_OR_RETURN(const Cell* media, media_.Find(row));
    VT_ASSIGN_OR_RETURN(const Cell* caption, captions_.Find(row));
    if (first_columns_.empty()) {
      first_columns_ = NamesOf(row);
      if (!media_.seen()) return Invalid(media_.Missing(first_columns_));
      // Only in JSON can a later row have more columns.
      if (kind_ != FileKind::kJson && !source_.caption_column().empty() && !captions_.seen()) {
        return Invalid(captions_.Missing(first_columns_));
      }
    }
    VT_RETURN_IF_ERROR(FillSample(row, media, caption, sample));
    problem = parts_.TakeTexts(row, caption, sample);
    VT_ASSIGN_OR_RETURN(const auto tracks, parts_.FindTracks(row, media, caption));
    for (const RowParts::TrackCell& track : tracks) problem.Update(AddTrack(row, track, sample));
    return media;
  }

  absl::Status AddTrack(const Row& row, const RowParts::TrackCell& found, Sample& sample) {
    const Cell& cell = found.cell;
    Track track{.name = std::string(found.track)};
    if (cell.kind == Cell::Kind::kBytes) {
      track.media = PlaceOfBytes(row, cell);
      sample.tracks.push_back(std::move(track));
      return absl::OkStatus();
    }
    const std::string_view written = cell.kind == Cell::Kind::kText ? Trim(cell.text) : "";
    const std::string_view flaw = written.empty() ? "the cell holds no path" : Flaw(written);
    const std::string path = Tidy(written);
    track.media.path = path.starts_with('/') ? path : absl::StrCat(base_, path);
    const bool is_file = IsMedia(KindOf(path));
    const bool is_folder = flaw.empty() && !is_file && IsFolder(track.media.path);
    // A folder that holds the sample is more likely the name of where it came from.
    const auto names_media = [&] { return is_file || (is_folder && !Holds(path, row)); };
    if (found.by_guess && (!flaw.empty() || !names_media())) {
      if (listing_.needs.has_job()) {
        listing_.notes.Add(absl::StrCat("'", cell.name, "' names no media, so it is only a field"),
                           Place(name_, row));
      }
      return absl::OkStatus();
    }
    if (!flaw.empty()) return Invalid("its ", track.name, ": ", flaw, " (", Place(path_, row), ")");
    listing_.used_base |= !path.starts_with('/');
    if (is_folder) track.media.kind = media::Location::Kind::kFrameFolder;
    // The other tracks have their sample's rate, or none.
    if (is_folder && track.name == spec::kSourceTrack) {
      track.media = listing_.FrameFolder(track.media.path);
    }
    RemoveField(cell.name, sample);
    sample.tracks.push_back(std::move(track));
    return absl::OkStatus();
  }

  // Whether the row's media lies below the folder.
  bool Holds(const std::string& folder, const Row& row) {
    const Cell* media = media_.Find(row).value_or(nullptr);
    return media != nullptr && Tidy(Trim(media->text)).starts_with(folder + "/");
  }

  absl::Status Locate(const std::string& path, const Row& row, Sample& sample) {
    const bool absolute = path.starts_with('/');
    const bool within = !absolute || (!base_.empty() && path.starts_with(base_));
    listing_.used_base |= within;
    sample.media.path = absolute ? path : absl::StrCat(base_, path);
    const std::string_view relative = absolute ? absl::StripPrefix(path, base_) : path;
    sample.name = within ? absl::StrCat(base_name_, relative) : path;
    if (const auto [first, last] = in_tars_.equal_range(path); first != last) {
      if (std::next(first) != last) {
        return Invalid(Place(path_, row), ": ", path, " is in both ", first->second.path, " and ",
                       std::next(first)->second.path, "; rename one");
      }
      sample.media = first->second;
      sample.name = absl::StrCat(base_name_, BaseName(sample.media.path), "/", path);
    } else if (!IsMedia(KindOf(path)) && IsFolder(sample.media.path)) {
      sample.media = listing_.FrameFolder(sample.media.path);
    }
    return absl::OkStatus();
  }

  const std::string& path_;
  const std::string& name_;
  Listing& listing_;
  const v1::Source& source_;
  const FileKind kind_ = KindOf(path_);
  // Where relative paths start, on the disk and in the dataset.
  const std::string base_ = source_.base().empty()
                                ? FolderOf(path_)
                                : std::string(std::filesystem::path(source_.base()) / "");
  const std::string base_name_ = source_.base().empty() ? FolderOf(name_) : "";
  Column media_ = Column::OfMedia(source_);
  Column captions_ = Column::OfCaptions(source_, listing_.needs);
  RowParts parts_{listing_};
  std::string first_columns_;
  std::multimap<std::string, media::Location> in_tars_;
};

}  // namespace

absl::Status ListManifest(const std::string& path, const std::string& name, Listing& listing) {
  return Manifest(path, name, listing).List();
}

}  // namespace vtrain::dataset
