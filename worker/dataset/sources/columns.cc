#include "worker/dataset/sources/columns.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <nlohmann/json.hpp>

#include "common/status.h"
#include "common/text.h"

namespace vtrain::dataset {
namespace {

// A table that holds the media itself often also has the name that the file once had.
constexpr int kBonusForBytes = 2;

bool IsDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

// 1,234 may be a thousand, except between semicolons: those are the mark of decimal commas.
bool HasDecimalComma(std::string_view text, char delimiter) {
  const size_t comma = delimiter == ',' ? std::string_view::npos : text.find(',');
  if (comma == std::string_view::npos) return false;
  const std::string_view fraction = text.substr(comma + 1);
  return IsDigits(absl::StripPrefix(text.substr(0, comma), "-")) && IsDigits(fraction) &&
         (delimiter == ';' || fraction.size() != 3);
}

std::string FieldText(const Cell& cell, char delimiter) {
  if (cell.kind == Cell::Kind::kList) return nlohmann::json(cell.items).dump();
  std::string text(Trim(cell.text));
  if (HasDecimalComma(text, delimiter)) std::ranges::replace(text, ',', '.');
  return text;
}

}  // namespace

// An image beside a video is its first frame or its thumbnail.
Column Column::OfMedia(const v1::Source& source) {
  return {"media_column",
          source.media_column(),
          {{"path", 2},
           {"video", 2},
           {"video_path", 2},
           {"file_name", 2},
           {"filename", 1},
           {"file_path", 1},
           {"image", 1},
           {"image_path", 1}}};
}

Column Column::OfLanceMedia() {
  return {"media_column",
          "",
          {{"output_video_bytes", 4},
           {"output_image_bytes", 3},
           {"video_bytes", 2},
           {"image_bytes", 1}}};
}

Column Column::OfCaptions(const v1::Source& source, Answers answers) {
  std::vector<Name> names{{"text", 2}, {"prompt", 2}, {"caption", 2}, {"cap", 2}, {"captions", 2}};
  if (answers != Answers::kUnread) {
    const int rank = answers == Answers::kFirst ? 3 : 1;
    names.insert(names.end(), {{"answer", rank}, {"caption_a", rank}});
  }
  return {"caption_column", source.caption_column(), std::move(names)};
}

Column Column::OfCaptions(const v1::Source& source, const spec::SampleNeeds& needs) {
  if (needs.questions()) return OfCaptions(source, Answers::kFirst);
  return OfCaptions(source, needs.has_job() ? Answers::kUnread : Answers::kLast);
}

Column Column::OfFrameCaptions() { return {"", "", {{"steps", 1}, {"frame_captions", 1}}}; }

// Hugging Face's folders name each file in a column that ends in file_name.
Column Column::OfTrack(const v1::Source& source, std::string_view track) {
  std::vector<Name> names{{std::string(track), 1},
                          {absl::StrCat(track, "_path"), 2},
                          {absl::StrCat(track, "_file_name"), 2}};
  if (track == spec::kSourceTrack) {
    names.insert(names.end(), {{"input_video_bytes", 3}, {"input_image_bytes", 2}});
  }
  return {absl::StrCat("columns.", track), spec::ChosenColumn(source, track), std::move(names)};
}

Column::Column(std::string_view key, const std::string& chosen, std::vector<Name> usual)
    : key_(key), names_(std::move(usual)) {
  if (!chosen.empty()) names_ = {{ColumnName(chosen), 1}};
}

int Column::Rank(std::string_view name) const {
  for (const Name& known : names_) {
    // The first letter spares most comparisons, of which a large manifest has many millions.
    if (name.starts_with(known.text[0]) && name == known.text) return known.rank;
  }
  return 0;
}

absl::StatusOr<const Cell*> Column::Find(const Row& row) {
  const Cell* best = nullptr;
  const Cell* rival = nullptr;
  int best_rank = 0;
  for (const Cell& cell : row.cells) {
    int rank = Rank(cell.name);
    if (rank == 0) continue;
    seen_ = true;
    if (cell.empty()) continue;
    if (cell.kind == Cell::Kind::kBytes) rank += kBonusForBytes;
    if (rank > best_rank) {
      best = &cell;
      best_rank = rank;
      rival = nullptr;
    } else if (rank == best_rank && (cell.text != best->text || cell.items != best->items)) {
      rival = &cell;
    }
  }
  if (rival == nullptr) return best;
  if (rival->name == best->name) {
    return Invalid("two columns are named '", Printable(best->name), "'; rename one");
  }
  return Invalid("either '", best->name, "' or '", rival->name, "' could be meant; ",
                 key_.empty() ? "remove one" : "set " + key_);
}

std::string Column::Missing(std::string_view present) const {
  const std::string wanted =
      absl::StrJoin(names_, " or ", [](std::string* out, const Name& name) { *out += name.text; });
  return absl::StrCat("no column is named ", wanted, "; set ", key_,
                      " to one of: ", Printable(present.substr(0, 300)));
}

std::string NamesOf(const Row& row) {
  return absl::StrJoin(row.cells, ", ",
                       [](std::string* out, const Cell& cell) { *out += cell.name; });
}

absl::Status FillSample(const Row& row, const Cell* media, const Cell* caption, Sample& sample) {
  if (caption != nullptr) {
    if (caption->kind != Cell::Kind::kText && caption->kind != Cell::Kind::kList) {
      return Invalid("'", Printable(caption->name), "' holds neither a text nor a list of texts");
    }
    const auto add = [&](std::string_view text) {
      if (text = Trim(text); !text.empty()) sample.captions.emplace_back(text);
    };
    add(caption->text);
    std::ranges::for_each(caption->items, add);
  }
  for (const Cell& cell : row.cells) {
    // A column without a name is the row numbers that pandas writes.
    if (&cell == media || &cell == caption || cell.name.empty() || cell.empty()) continue;
    if (cell.kind == Cell::Kind::kBytes) continue;
    if (sample.fields.empty()) sample.fields.reserve(row.cells.size());
    sample.fields.emplace_back(cell.name, FieldText(cell, row.delimiter));
  }
  return absl::OkStatus();
}

}  // namespace vtrain::dataset
