#include "worker/dataset/sources/disco_tables.h"

#include <filesystem>
#include <map>
#include <optional>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/file_system.h"
#include "common/status.h"
#include "common/text.h"
#include "common/yaml_file.h"
#include "worker/dataset/sources/row.h"
#include "worker/dataset/sources/tsv_rows.h"

namespace vtrain::dataset {
namespace {

namespace fs = std::filesystem;

// Row for row, they are about the same frames.
struct Tables {
  TsvRows images;
  std::optional<TsvRows> videos;
  std::vector<std::pair<std::string_view, TsvRows>> tracks;
};

class DiscoTables {
 public:
  DiscoTables(const std::string& path, const std::string& name, Listing& listing,
              const YAML::Node& keys)
      : path_(path), name_(name), listing_(listing), keys_(keys) {}

  absl::Status List() {
    if (!keys_.IsMap() || !keys_["img"]) {
      return Invalid("it has no 'img', so it is not one of DisCo's lists of TSV files");
    }
    composite_ = keys_["composite"] && keys_["composite"].as<bool>();
    for (const char* key : {"img", "vid2line", "poses", "masks"}) {
      VT_ASSIGN_OR_RETURN(files_[key], FilesOf(key));
      if (files_[key].empty() || files_[key].size() == files_["img"].size()) continue;
      return Invalid("'", key, "' has ", Counted(std::ssize(files_[key]), "file"), ", and 'img' ",
                     files_["img"].size());
    }
    VT_RETURN_IF_ERROR(ReadChosenRows());
    for (size_t set = 0; set < files_["img"].size(); ++set) VT_RETURN_IF_ERROR(ListSet(set));
    return absl::OkStatus();
  }

 private:
  std::string Locate(const std::string& written) {
    const std::string& base = listing_.source.base();
    listing_.used_base |= !written.starts_with('/');
    return (base.empty() ? fs::path(path_).parent_path() : fs::path(base)) / written;
  }

  absl::Status ForEachLine(const std::string& written,
                           const std::function<absl::Status(std::string_view)>& take) {
    VT_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(Locate(written)));
    TextReader reader(file, listing_.notes);
    while (const std::optional<std::string_view> line = reader.NextLine()) {
      const absl::Status taken = Trim(*line).empty() ? absl::OkStatus() : take(Trim(*line));
      if (!taken.ok()) return reader.Error(reader.line(), taken.message());
    }
    return reader.status();
  }

  // A composite has a list of files, or a file with that list.
  absl::StatusOr<std::vector<std::string>> FilesOf(const char* key) {
    const YAML::Node value = keys_[key];
    std::vector<std::string> files;
    if (!value || value.IsNull()) return files;
    if (value.IsSequence()) return value.as<std::vector<std::string>>();
    if (!composite_) return std::vector{value.as<std::string>()};
    VT_RETURN_IF_ERROR(ForEachLine(value.as<std::string>(), [&](std::string_view line) {
      files.emplace_back(line);
      return absl::OkStatus();
    }));
    return files;
  }

  // A line starts with a row's number or, in a composite, with its file's and then its own.
  absl::Status ReadChosenRows() {
    const YAML::Node list = keys_["caption_linelist"];
    if (!list || list.IsNull()) return absl::OkStatus();
    chosen_.resize(files_["img"].size());
    return ForEachLine(list.as<std::string>(), [&](std::string_view line) {
      std::vector<std::string_view> cells = absl::StrSplit(line, '\t');
      if (!composite_) cells.insert(cells.begin(), "0");
      uint32_t set = 0, row = 0;
      if (cells.size() < 2 || !absl::SimpleAtoi(cells[0], &set) ||
          !absl::SimpleAtoi(cells[1], &row) || set >= chosen_.size()) {
        return Invalid("it names no row of the files in 'img'");
      }
      if (row >= chosen_[set].size()) chosen_[set].resize(size_t{row} + 1);
      chosen_[set][row] = true;
      return absl::OkStatus();
    });
  }

  bool IsChosen(size_t set, int64_t row) const {
    return chosen_.empty() || (row < std::ssize(chosen_[set]) && chosen_[set][row]);
  }

  absl::StatusOr<std::optional<TsvRows>> Open(const char* key, size_t set) {
    // A composite has "d" in the place of a file that one of its sets lacks.
    if (files_[key].empty() || files_[key][set] == "d") return std::nullopt;
    std::string path = Locate(files_[key][set]);
    // DisCo's converter writes train_images.tsv, and lists it as train_img.tsv.
    const std::string converted = absl::StrCat(absl::StripSuffix(path, "img.tsv"), "images.tsv");
    if (!Exists(path) && Exists(converted)) path = converted;
    VT_ASSIGN_OR_RETURN(TsvRows rows, About(key, TsvRows::Open(path, listing_.notes)));
    return rows;
  }

  absl::Status ListSet(size_t set) {
    VT_ASSIGN_OR_RETURN(std::optional<TsvRows> images, Open("img", set));
    if (!images) return absl::OkStatus();
    Tables tables{*std::move(images)};
    const auto aligned = [&](const char* key) -> absl::StatusOr<std::optional<TsvRows>> {
      VT_ASSIGN_OR_RETURN(std::optional<TsvRows> rows, Open(key, set));
      if (!rows || rows->size() == tables.images.size()) return rows;
      return Invalid(rows->path(), " has ", Counted(rows->size(), "row"), ", and ",
                     tables.images.path(), " has ", tables.images.size());
    };
    VT_ASSIGN_OR_RETURN(tables.videos, aligned("vid2line"));
    for (const auto& [key, track] :
         {std::pair("poses", spec::kPoseTrack), std::pair("masks", spec::kMaskTrack)}) {
      if (!listing_.needs.MayRead(track)) continue;
      VT_ASSIGN_OR_RETURN(std::optional<TsvRows> rows, aligned(key));
      if (rows) tables.tracks.emplace_back(track, *std::move(rows));
    }
    for (int64_t row = 0; row < tables.images.size();) {
      VT_ASSIGN_OR_RETURN(const int64_t end, EndOfVideo(tables, row));
      // Rows that are not chosen cut a video into several.
      while (row < end) {
        const int64_t first = row;
        while (row < end && IsChosen(set, row) == IsChosen(set, first)) ++row;
        if (IsChosen(set, first)) VT_RETURN_IF_ERROR(Add(tables, first, row - first));
      }
    }
    return absl::OkStatus();
  }

  // The published files count from the row itself, and DisCo's converter from the file's start.
  static absl::StatusOr<int64_t> EndOfVideo(const Tables& tables, int64_t row) {
    if (!tables.videos) return row + 1;
    VT_ASSIGN_OR_RETURN(const std::string text, tables.videos->Rest(row));
    const std::vector<std::string_view> ends =
        absl::StrSplit(text, absl::ByAnyChar("[,]"), absl::SkipWhitespace());
    int64_t first = 0, last = 0;
    if (ends.size() == 2 && absl::SimpleAtoi(ends[0], &first) && absl::SimpleAtoi(ends[1], &last) &&
        (first == 0 || first == row) && last >= first &&
        last - first < tables.images.size() - row) {
      return row + last - first + 1;
    }
    return Invalid(tables.videos->path(), ":", row + 1, ": a video starts here, but '",
                   Printable(text.substr(0, 60)), "' are not its first and last row");
  }

  absl::Status Add(const Tables& tables, int64_t first, int64_t frames) {
    VT_ASSIGN_OR_RETURN(const std::string key, tables.images.Key(first));
    Sample sample{.media = listing_.Sequence(tables.images.Frames(first, frames)),
                  .name = absl::StrCat(name_, "/", key)};
    std::string problem;
    for (const auto& [track, rows] : tables.tracks) {
      sample.tracks.push_back({std::string(track), rows.Frames(first, frames)});
      for (const int64_t row : {first + frames - 1, first}) {
        VT_ASSIGN_OR_RETURN(const std::string image, tables.images.Key(row));
        VT_ASSIGN_OR_RETURN(const std::string own, rows.Key(row));
        if (image.ends_with(own) || own.ends_with(image)) continue;
        problem = absl::StrCat("row ", row + 1, " is '", image, "', but its ", track, " is '", own,
                               "' in ", rows.path());
      }
    }
    return listing_.Add(std::move(sample), problem);
  }

  const std::string &path_, &name_;
  Listing& listing_;
  const YAML::Node keys_;
  bool composite_ = false;
  std::map<std::string, std::vector<std::string>> files_;  // By key.
  std::vector<std::vector<bool>> chosen_;                  // By set and row; empty if all are.
};

}  // namespace

absl::Status ListDiscoTables(const std::string& path, const std::string& name, Listing& listing) {
  VT_ASSIGN_OR_RETURN(const YAML::Node keys, ReadYaml(path));
  try {
    return About(path, DiscoTables(path, name, listing, keys).List());
  } catch (const YAML::Exception& error) {
    return Invalid(path, ":", error.mark.line + 1, ": this value is not of its key's kind");
  }
}

}  // namespace vtrain::dataset
