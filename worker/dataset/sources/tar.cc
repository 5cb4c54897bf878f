#include "worker/dataset/sources/tar.h"

#include <map>
#include <memory>
#include <utility>

#include <absl/strings/strip.h>
#include <archive.h>
#include <archive_entry.h>

#include "common/progress.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/sources/columns.h"
#include "worker/dataset/sources/file_kind.h"
#include "worker/dataset/sources/input_file.h"
#include "worker/dataset/sources/json.h"
#include "worker/dataset/sources/row_parts.h"

namespace vtrain::dataset {
namespace {

struct Member {
  // The name up to the first dot of its last part.
  std::string_view key() const {
    return std::string_view(name).substr(0, name.find('.', name.rfind('/') + 1));
  }

  std::string name;
  FileKind kind;
  int64_t offset;
  int64_t size;
  bool whole;  // Not a link, nor a file with holes.
};

absl::Status Unreadable(const InputFile& file, archive& tar) {
  VT_ASSIGN_OR_RETURN(const std::string start, file.descriptor.ReadAt(0, 4));
  for (const char* magic : {"\x1f\x8b", "BZh", "\xfd\x37zX", "\x28\xb5\x2f\xfd", "PK\3\4"}) {
    if (start.starts_with(magic)) return CompressedError(file.path);
  }
  const char* cause = archive_error_string(&tar);
  return Damaged(file.path, ": cannot be read as a tar: ", Printable(cause ? cause : "damaged"));
}

absl::StatusOr<std::vector<Member>> ReadMembers(const InputFile& file) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> tar(archive_read_new(),
                                                                   archive_read_free);
  archive_read_support_format_tar(tar.get());
  archive_read_set_options(tar.get(), "read_concatenated_archives");
  if (archive_read_open_fd(tar.get(), file.descriptor.number(), 4096) != ARCHIVE_OK) {
    return Unreadable(file, *tar);
  }
  std::vector<Member> members;
  for (archive_entry* entry = nullptr;; progress::Tick()) {
    const int outcome = archive_read_next_header(tar.get(), &entry);
    if (outcome == ARCHIVE_EOF) return members;
    // A warning is about a name that the locale cannot show, whose bytes are kept.
    if (outcome != ARCHIVE_OK && outcome != ARCHIVE_WARN) return Unreadable(file, *tar);
    const char* written = archive_entry_pathname(entry);
    if (written == nullptr) return Unreadable(file, *tar);
    const std::string name(absl::StripPrefix(written, "./"));
    const Member member{
        name, KindOf(name), archive_filter_bytes(tar.get(), 0), archive_entry_size(entry),
        archive_entry_filetype(entry) == AE_IFREG && archive_entry_hardlink(entry) == nullptr &&
            archive_entry_sparse_count(entry) == 0};
    if (member.whole && (member.size < 0 || member.size > file.size - member.offset)) {
      return Damaged(file.path, ": is cut short in ", Printable(name), "; copy it again");
    }
    if (!BaseName(name).starts_with('.') && archive_entry_filetype(entry) != AE_IFDIR) {
      members.push_back(member);
    }
  }
}

media::Location Locate(const InputFile& file, const Member& member) {
  return {.kind = media::Location::Kind::kByteRange,
          .path = file.path,
          .offset = member.offset,
          .size = member.size};
}

// As KEY.pose.mp4.
struct TrackMember {
  std::string_view track;
  std::string_view stem;  // Of the media that it belongs to.
  const Member* member;
};

// The members that share a key.
struct Group {
  // With dots in names, as in "take 2.0.mp4" and "take 2.1.mp4", one key covers several samples.
  // Each then takes what has its whole name, or else what has the bare key.
  const Member* Companion(const Member& of, FileKind kind) const {
    auto found = others.find({Stem(of.name), kind});
    if (found == others.end()) found = others.find({of.key(), kind});
    return found == others.end() ? nullptr : found->second;
  }

  std::vector<const Member*> videos;
  std::vector<const Member*> images;
  std::vector<TrackMember> tracks;
  std::map<std::pair<std::string_view, FileKind>, const Member*> others;  // By stem.
};

class Shard {
 public:
  Shard(const InputFile& file, Listing& listing) : file_(file), listing_(listing) {
    if (!listing.needs.knows_tracks()) return;
    for (const std::string_view track : spec::kTracks) {
      const std::string chosen = spec::ChosenColumn(listing.source, track);
      track_by_ending_[ColumnName(chosen.empty() ? track : chosen)] = track;
    }
  }

  void AddMedia(const Member& member, Group& group) {
    const std::string_view stem = Stem(member.name);
    const auto track = stem.size() > member.key().size()
                           ? track_by_ending_.find(ColumnName(stem.substr(Stem(stem).size() + 1)))
                           : track_by_ending_.end();
    if (track == track_by_ending_.end()) {
      (member.kind == FileKind::kVideo ? group.videos : group.images).push_back(&member);
    } else {
      listing_.used_columns.insert(track->second);
      group.tracks.push_back({track->second, Stem(stem), &member});
    }
  }

  absl::Status Describe(const Group& group, const Member& media, Sample& sample) {
    if (!media.whole) return Invalid("it is stored as a link or with holes; ", kRepack);
    Row row;
    if (const Member* json = group.Companion(media, FileKind::kJson)) {
      VT_ASSIGN_OR_RETURN(TextReader reader, Read(*json));
      VT_RETURN_IF_ERROR(ReadJson(reader, [&](const Row& read) {
        row.cells.insert(row.cells.end(), read.cells.begin(), read.cells.end());
        return absl::OkStatus();
      }));
    }
    const Member* text = group.Companion(media, FileKind::kText);
    if (group.videos.size() + group.images.size() == 1) {
      // As in KEY.caption.txt.
      for (const auto& [stem_and_kind, member] : group.others) {
        if (member->kind != FileKind::kText || member == text) continue;
        VT_RETURN_IF_ERROR(AddCell(*member, stem_and_kind.first.substr(media.key().size()), row));
      }
    }
    if (text != nullptr) VT_RETURN_IF_ERROR(AddCell(*text, "txt", row));
    const Cell* caption = text != nullptr ? &row.cells.back() : nullptr;
    if (text == nullptr || !listing_.source.caption_column().empty()) {
      VT_ASSIGN_OR_RETURN(caption, captions_.Find(row));
      listing_.used_caption_column |= captions_.seen();
    }
    VT_RETURN_IF_ERROR(FillSample(row, nullptr, caption, sample));
    VT_RETURN_IF_ERROR(parts_.TakeTexts(row, caption, sample));
    return AddTracks(group, media, sample);
  }

 private:
  static constexpr const char* kRepack = "pack it with tar --dereference --hard-dereference";

  // As with captions, a track with the media's whole name comes before one with the bare key.
  absl::Status AddTracks(const Group& group, const Member& media, Sample& sample) const {
    for (const std::string_view stem : {Stem(media.name), media.key()}) {
      const size_t closer = sample.tracks.size();
      for (const auto& [track, its_stem, member] : group.tracks) {
        if (its_stem != stem || !listing_.needs.MayRead(track)) continue;
        if (const Track* rival = sample.track(track)) {
          if (rival < sample.tracks.data() + closer) continue;
          return Invalid("it has more than one ", track, ", such as ", member->name);
        }
        if (!member->whole) {
          return Invalid("its ", track, " is stored as a link or with holes; ", kRepack);
        }
        sample.tracks.push_back({.name = std::string(track), .media = Locate(file_, *member)});
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<TextReader> Read(const Member& member) {
    std::string name = absl::StrCat(file_.path, "/", member.name);
    if (!member.whole) return Invalid(name, " is stored as a link or with holes; ", kRepack);
    return TextReader(file_, member.offset, member.size, std::move(name), listing_.notes);
  }

  absl::Status AddCell(const Member& member, std::string_view name, Row& row) {
    VT_ASSIGN_OR_RETURN(TextReader reader, Read(member));
    VT_ASSIGN_OR_RETURN(std::string text, reader.ReadCaption());
    row.cells.push_back(
        {.name = ColumnName(ValidUtf8(absl::StripPrefix(name, "."))), .text = std::move(text)});
    return absl::OkStatus();
  }

  const InputFile& file_;
  Listing& listing_;
  Column captions_ = Column::OfCaptions(listing_.source, listing_.needs);
  RowParts parts_{listing_};
  std::map<std::string, std::string_view> track_by_ending_;
};

// Without media, the members that are named as tracks are all that the key has. A job must not
// train on them, and so gets them with a problem.
std::string AdoptTracks(const spec::SampleNeeds& needs, Group& group) {
  if (!group.videos.empty() || !group.images.empty()) return "";
  for (const TrackMember& track : std::exchange(group.tracks, {})) {
    group.videos.push_back(track.member);
  }
  return needs.has_job() ? "it is named as a track, but its key has no video or image" : "";
}

}  // namespace

absl::Status ListTar(const std::string& path, const std::string& name, Listing& listing) {
  VT_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  VT_ASSIGN_OR_RETURN(const std::vector<Member> members, ReadMembers(file));
  // A key's members need not be neighbours: `tar` packs a folder in any order.
  std::map<std::string_view, Group> groups;
  Shard shard(file, listing);
  for (const Member& member : members) {
    Group& group = groups[member.key()];
    if (IsMedia(member.kind)) {
      shard.AddMedia(member, group);
    } else if (member.kind == FileKind::kText || member.kind == FileKind::kJson) {
      group.others[{Stem(member.name), member.kind}] = &member;
    }
  }
  for (auto& [key, group] : groups) {
    const std::string orphaned = AdoptTracks(listing.needs, group);
    if (!group.videos.empty() && !group.images.empty()) {
      listing.notes.Add("an image with the key of a video is not used",
                        absl::StrCat(name, "/", group.images.front()->name));
    }
    const std::vector<const Member*>& media = group.videos.empty() ? group.images : group.videos;
    for (const Member* member : media) {
      Sample sample{.media = Locate(file, *member), .name = absl::StrCat(name, "/", member->name)};
      if (media.size() > 1) {
        listing.notes.Add("shares its key, which ends at the first dot, with another sample",
                          sample.name);
      }
      const absl::Status described = shard.Describe(group, *member, sample);
      VT_RETURN_IF_ERROR(
          listing.Add(std::move(sample), orphaned.empty() ? described.message() : orphaned));
    }
  }
  return absl::OkStatus();
}

absl::Status FindTarMedia(const std::string& path,
                          const std::function<void(const std::string&, media::Location)>& found) {
  VT_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  VT_ASSIGN_OR_RETURN(const std::vector<Member> members, ReadMembers(file));
  for (const Member& member : members) {
    if (IsMedia(member.kind) && member.whole) found(member.name, Locate(file, member));
  }
  return absl::OkStatus();
}

}  // namespace vtrain::dataset
