#include "worker/dataset/sources/row_parts.h"

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "common/status.h"

namespace vtrain::dataset {
namespace {

// A CSV file has a list as JSON.
absl::StatusOr<std::vector<std::string>> TextsOf(const Cell& cell) {
  if (cell.kind == Cell::Kind::kList) return cell.items;
  const auto list = nlohmann::json::parse(cell.text, nullptr, /*allow_exceptions=*/false);
  if (list.is_array() && std::ranges::all_of(list, &nlohmann::json::is_string)) {
    return list.get<std::vector<std::string>>();
  }
  return Invalid("'", cell.name, R"(' holds no list of texts, such as ["a", "b"])");
}

absl::Status TakeQuestion(const Row& row, Sample& sample) {
  for (const auto& [lances, ours] :
       {std::pair<std::string_view, std::string_view>{"caption_i", "instruction"},
        {"caption_q", "question"}}) {
    int filled = 0;
    for (const Cell& cell : row.cells) {
      if ((cell.name != lances && cell.name != ours) || cell.empty()) continue;
      if (++filled > 1) return Invalid("it has both '", lances, "' and '", ours, "'; remove one");
      if (cell.kind != Cell::Kind::kText) {
        return Invalid("'", cell.name, "' is not one text; give each ", ours, " a row of its own");
      }
    }
    for (auto& field : sample.fields) {
      if (field.first == lances) field.first = ours;
    }
  }
  return absl::OkStatus();
}

}  // namespace

RowParts::RowParts(Listing& listing) : listing_(listing) {
  for (const std::string_view track : spec::kTracks) {
    if (!listing.needs.MayRead(track)) continue;
    const bool by_guess = spec::ChosenColumn(listing.source, track).empty() &&
                          (track == spec::kSourceTrack || !listing.needs.has_job());
    tracks_.push_back({track, Column::OfTrack(listing.source, track), by_guess});
  }
}

absl::StatusOr<std::vector<RowParts::TrackCell>> RowParts::FindTracks(const Row& row,
                                                                      const Cell* media,
                                                                      const Cell* caption) {
  std::vector<TrackCell> found;
  for (auto& [track, column, by_guess] : tracks_) {
    VT_ASSIGN_OR_RETURN(const Cell* cell, column.Find(row));
    if (column.seen()) listing_.used_columns.insert(track);
    if (cell != nullptr && cell != media && cell != caption) {
      found.push_back({track, *cell, by_guess});
    }
  }
  return found;
}

absl::Status RowParts::TakeTexts(const Row& row, const Cell* caption, Sample& sample) {
  if (listing_.needs.questions()) return TakeQuestion(row, sample);
  if (listing_.needs.frame_captions()) return TakeFrameCaptions(row, caption, sample);
  return absl::OkStatus();
}

absl::Status RowParts::TakeFrameCaptions(const Row& row, const Cell* caption, Sample& sample) {
  VT_ASSIGN_OR_RETURN(const Cell* cell, frame_captions_.Find(row));
  if (cell == nullptr) return absl::OkStatus();
  VT_ASSIGN_OR_RETURN(std::vector<std::string> texts, TextsOf(*cell));
  // An empty one stays, or those after it would belong to other frames.
  for (std::string& text : texts) text = std::string(Trim(text));
  RemoveField(cell->name, sample);
  if (caption != nullptr && caption != cell && !sample.captions.empty()) {
    sample.fields.emplace_back(caption->name, sample.captions.front());
  }
  sample.captions = std::move(texts);
  sample.caption_per_frame = true;
  return absl::OkStatus();
}

void RemoveField(std::string_view name, Sample& sample) {
  std::erase_if(sample.fields, [&](const auto& field) { return field.first == name; });
}

}  // namespace vtrain::dataset
