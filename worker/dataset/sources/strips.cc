#include "worker/dataset/sources/strips.h"

#include <filesystem>
#include <map>

#include "common/file_system.h"
#include "common/progress.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/json_reader.h"
#include "worker/dataset/sources/file_kind.h"
#include "worker/dataset/sources/input_file.h"
#include "worker/dataset/sources/row.h"

namespace vtrain::dataset {
namespace {

namespace fs = std::filesystem;

constexpr const char* kStripPrompts = "prompts.json";

bool IsShard(const fs::path& path) {
  return path.filename().native().starts_with("imgseqs") && IsFolder(path);
}

struct Sequence {
  std::vector<std::string> prompts;
  bool found = false;
};
using Sequences = std::map<std::string, Sequence, std::less<>>;  // By id.

absl::StatusOr<Sequences> ReadPrompts(const std::string& path) {
  VT_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  JsonReader reader(std::move(file.descriptor));
  Sequences sequences;
  reader.Object([&](std::string_view id) {
    progress::Tick();
    const auto [entry, added] = sequences.try_emplace(std::string(id));
    if (!added) reader.Fail(absl::StrCat("'", Printable(id), "' is there twice"));
    std::vector<std::string>& prompts = entry->second.prompts;
    reader.Array([&] {
      std::string text;
      reader.String(text);
      prompts.emplace_back(Trim(ValidUtf8(text)));
    });
  });
  if (const absl::Status read = reader.Finish(); !read.ok()) {
    return Invalid(path, " must give each id a list of texts: ", read.message());
  }
  return sequences;
}

}  // namespace

bool HasStrips(const std::string& folder) {
  return Exists(fs::path(folder) / kStripPrompts) &&
         std::ranges::any_of(ListFolder(folder).value_or(std::vector<fs::path>()), IsShard);
}

absl::Status ListStrips(const std::string& folder, Listing& listing) {
  VT_ASSIGN_OR_RETURN(Sequences sequences, ReadPrompts(fs::path(folder) / kStripPrompts));
  VT_ASSIGN_OR_RETURN(const std::vector<fs::path> shards, ListFolder(folder));
  for (const fs::path& shard : shards) {
    if (!IsShard(shard)) continue;
    VT_ASSIGN_OR_RETURN(const std::vector<fs::path> files, ListFolder(shard));
    for (const fs::path& file : files) {
      const std::string base = file.filename();
      if (base.starts_with('.') || KindOf(base) != FileKind::kImage) continue;
      const std::string name = shard.filename() / base;
      const auto sequence = sequences.find(Stem(base));
      if (sequence == sequences.end()) {
        listing.notes.Add("not read, since prompts.json has no entry for it", name);
        continue;
      }
      sequence->second.found = true;
      const std::vector<std::string>& prompts = sequence->second.prompts;
      Sample sample{
          .media = listing.Sequence(
              {.kind = media::Location::Kind::kStrip, .path = file, .size = std::ssize(prompts)}),
          .name = name,
          .captions = prompts,
          .caption_per_frame = true};
      VT_RETURN_IF_ERROR(
          listing.Add(std::move(sample), prompts.empty() ? "it has no prompts" : ""));
    }
  }
  for (const auto& [id, sequence] : sequences) {
    if (!sequence.found) listing.notes.Add("in prompts.json, but in no folder imgseqs*", id);
  }
  return absl::OkStatus();
}

}  // namespace vtrain::dataset
