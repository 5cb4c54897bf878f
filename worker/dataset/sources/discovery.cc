#include "worker/dataset/sources/discovery.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <set>

#include <absl/strings/str_join.h>

#include "common/file_system.h"
#include "common/progress.h"
#include "common/status.h"
#include "worker/dataset/sources/file_kind.h"
#include "worker/dataset/sources/input_file.h"
#include "worker/dataset/sources/lists.h"
#include "worker/dataset/sources/strips.h"
#include "worker/media/location_kinds.h"

namespace vtrain::dataset {
namespace {

namespace fs = std::filesystem;

constexpr std::array kTables{"metadata.csv",  "metadata.tsv",     "metadata.jsonl",
                             "metadata.json", "metadata.parquet", "videos2caption.json",
                             "captions.json"};

// Asks by name, since a folder with a manifest may hold a million files.
absl::StatusOr<std::optional<Part>> FindManifest(const fs::path& folder,
                                                 const std::string& prefix) {
  const auto exists = [&](const char* name) { return Exists(folder / name); };
  std::vector<std::string> found;
  std::ranges::copy_if(kTables, std::back_inserter(found), exists);
  // Alone, video.txt is more likely the caption of video.mp4.
  if (std::ranges::any_of(kCaptionLists, exists)) {
    std::ranges::copy_if(kPathLists, std::back_inserter(found), exists);
  }
  if (found.empty()) return std::nullopt;
  if (found.size() > 1) {
    return Invalid(folder.string(), ": either ", absl::StrJoin(found, " or "),
                   " could be its manifest; give the path of one");
  }
  const bool list = KindOf(found[0]) == FileKind::kText;
  return Part{list ? Part::Kind::kList : Part::Kind::kTable, folder / found[0], prefix + found[0]};
}

// The .txt beside a file or folder that is the whole source, or "".
std::string LoneSidecar(std::string_view stem) {
  const std::string sidecar = absl::StrCat(stem, ".txt");
  return Exists(sidecar) ? sidecar : "";
}

std::string NameOfFolder(const fs::path& folder, const std::string& prefix) {
  return prefix.empty() ? folder.filename().string() : prefix.substr(0, prefix.size() - 1);
}

bool HasAnnotations(const fs::path& folder) {
  using Kind = media::Location::Kind;
  return IsFolder(media::AnnotationsOf(Kind::kSkeletons)->In(folder)) ||
         IsFolder(media::AnnotationsOf(Kind::kLabelledMasks)->In(folder));
}

class Walk {
 public:
  Walk(v1::Layout layout, bool annotated, Notes& notes)
      : layout_(layout), annotated_(annotated), notes_(notes) {}

  absl::StatusOr<std::vector<Part>> Run(const fs::path& root) {
    const fs::path folder = root.has_filename() ? root : root.parent_path();
    const bool frames = reads_frames();
    VT_RETURN_IF_ERROR(Visit(folder, "", frames ? LoneSidecar(folder.native()) : ""));
    // A Hugging Face dataset is Parquet files and nothing else. Beside media, they describe it.
    if (parts_.empty() && automatic()) {
      const auto is_parquet = [](const Part& part) {
        return KindOf(part.path) == FileKind::kParquet;
      };
      std::ranges::copy_if(unread_, std::back_inserter(parts_), is_parquet);
      std::erase_if(unread_, is_parquet);
    }
    for (const Part& part : unread_) {
      const bool compressed = KindOf(part.path) == FileKind::kCompressed;
      if (parts_.empty() && compressed) return CompressedError(part.path);
      if (compressed) {
        notes_.Add("compressed, so not read", part.name);
      } else if (automatic()) {
        notes_.Add("not read; to use a manifest of this name, give its path", part.name);
      }
    }
    return std::move(parts_);
  }

 private:
  // The captions in one folder, by the stem of their names.
  class Sidecars {
   public:
    explicit Sidecars(const std::vector<fs::path>& entries) {
      for (const fs::path& entry : entries) {
        const std::string& path = entry.native();
        if (KindOf(path) == FileKind::kText) files_[Stem(BaseName(path))].path = path;
      }
    }

    std::string Take(std::string_view stem, const std::string& taker, Notes& notes) {
      const auto found = files_.find(stem);
      if (found == files_.end()) return "";
      if (std::exchange(found->second.taken, true)) {
        notes.Add("shares its caption file with another sample", taker);
      }
      return std::string(found->second.path);
    }

   private:
    struct File {
      std::string_view path;
      bool taken = false;
    };

    std::map<std::string_view, File> files_;
  };

  bool automatic() const { return layout_ <= v1::LAYOUT_AUTO; }
  bool reads_frames() const { return layout_ == v1::LAYOUT_FRAMES || layout_ == v1::LAYOUT_DISCO; }

  // Follows links, each folder once. Hidden names, such as macOS's ._ files, are not data.
  absl::Status Visit(const fs::path& folder, const std::string& prefix,
                     const std::string& sidecar) {
    // Nor are the samples in a run folder, which show held-out clips.
    if (Exists(folder / "attempts/.lock")) return absl::OkStatus();
    std::error_code ignored;
    if (!seen_.insert(fs::canonical(folder, ignored)).second) return absl::OkStatus();
    if (automatic()) {
      VT_ASSIGN_OR_RETURN(const std::optional<Part> manifest, FindManifest(folder, prefix));
      if (manifest) {
        parts_.push_back(*manifest);
        return absl::OkStatus();
      }
    }
    if (annotated_ && HasAnnotations(folder)) {
      parts_.push_back(
          {Part::Kind::kAnnotatedFrames, folder, NameOfFolder(folder, prefix), sidecar});
      return absl::OkStatus();
    }
    VT_ASSIGN_OR_RETURN(const std::vector<fs::path> entries, ListFolder(folder));
    Sidecars sidecars(entries);
    bool any_image = false;
    for (const fs::path& entry : entries) {
      progress::Tick();
      const std::string base = entry.filename();
      if (base.starts_with('.') || base == "lost+found") continue;
      const std::string name = prefix + base;
      const FileKind kind = KindOf(base);
      const bool frames = reads_frames();
      if (IsFolder(entry)) {
        VT_RETURN_IF_ERROR(
            Visit(entry, name + "/", frames ? sidecars.Take(base, name, notes_) : ""));
        continue;
      }
      if (kind == FileKind::kImage && !std::exchange(any_image, true)) {
        OnFirstImage(entry, prefix, sidecar);
      }
      if (kind == FileKind::kVideo || (kind == FileKind::kImage && !frames)) {
        std::string caption = sidecars.Take(base, name, notes_);
        if (caption.empty()) caption = sidecars.Take(Stem(base), name, notes_);
        parts_.push_back({Part::Kind::kMedia, entry, name, std::move(caption)});
      } else if (kind == FileKind::kTar) {
        parts_.push_back({Part::Kind::kTar, entry, name});
      } else if (kind == FileKind::kCsv || kind == FileKind::kParquet || base.ends_with(".jsonl") ||
                 kind == FileKind::kCompressed) {
        unread_.push_back({Part::Kind::kTable, entry, name});
      }
    }
    return absl::OkStatus();
  }

  void OnFirstImage(const fs::path& image, const std::string& prefix, const std::string& sidecar) {
    const fs::path folder = image.parent_path();
    if (reads_frames()) {
      parts_.push_back({Part::Kind::kFrames, folder, NameOfFolder(folder, prefix), sidecar});
    } else if (automatic() && std::exchange(first_image_, image.filename()) == image.filename()) {
      notes_.Add("read as single images; if they are frames, set layout: frames", prefix);
    }
  }

  v1::Layout layout_;
  bool annotated_;  // Whether it looks for DisCo's folders.
  Notes& notes_;
  std::set<fs::path> seen_;
  std::vector<Part> parts_;
  std::vector<Part> unread_;
  fs::path first_image_;  // Of the last folder that had any.
};

absl::StatusOr<Part> DiscoverFile(const std::string& path) {
  const std::string name(BaseName(path));
  if (name.ends_with(".yaml") || name.ends_with(".yml"))
    return Part{Part::Kind::kDiscoTables, path, name};
  switch (KindOf(path)) {
    case FileKind::kCsv:
    case FileKind::kJson:
    case FileKind::kParquet:
      return Part{Part::Kind::kTable, path, name};
    case FileKind::kText:
      return Part{Part::Kind::kList, path, name};
    case FileKind::kTar:
      return Part{Part::Kind::kTar, path, name};
    case FileKind::kCompressed:
      return CompressedError(path);
    case FileKind::kSpreadsheet:
      return Invalid(path, ": is a spreadsheet; save it as CSV");
    default:
      std::string sidecar = LoneSidecar(path);
      if (sidecar.empty()) sidecar = LoneSidecar(fs::path(path).replace_extension().native());
      return Part{Part::Kind::kMedia, path, name, sidecar};
  }
}

}  // namespace

absl::StatusOr<std::vector<Part>> Discover(const v1::Source& source, const spec::SampleNeeds& needs,
                                           Notes& notes) {
  if (!Exists(source.path())) return Invalid(source.path(), " does not exist");
  if (IsFolder(source.path())) {
    const bool automatic = source.layout() <= v1::LAYOUT_AUTO;
    if (source.layout() == v1::LAYOUT_STRIPS ||
        (automatic && (needs.frame_captions() || !needs.has_job()) && HasStrips(source.path()))) {
      return std::vector{Part{Part::Kind::kStrips, source.path()}};
    }
    const bool annotated =
        source.layout() == v1::LAYOUT_DISCO || (automatic && needs.MayRead(spec::kMaskTrack));
    return Walk(source.layout(), annotated, notes).Run(source.path());
  }
  VT_ASSIGN_OR_RETURN(Part part, DiscoverFile(source.path()));
  return std::vector{std::move(part)};
}

}  // namespace vtrain::dataset
