// Says which of a row's cells is the media, which the caption, and which are only fields.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "common/spec_tracks.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/dataset/sample.h"
#include "worker/dataset/sources/row.h"

namespace vtrain::dataset {

// A column that is known by its usual names, or by the one that the spec gives.
class Column {
 public:
  // Where the answer to a question stands among the candidates for the caption.
  enum class Answers : uint8_t { kUnread, kLast, kFirst };

  static Column OfMedia(const v1::Source& source);
  static Column OfLanceMedia();
  static Column OfCaptions(const v1::Source& source, Answers answers = Answers::kUnread);
  static Column OfCaptions(const v1::Source& source, const spec::SampleNeeds& needs);
  static Column OfFrameCaptions();
  static Column OfTrack(const v1::Source& source, std::string_view track);

  bool Matches(std::string_view name) const { return Rank(name) > 0; }
  // Null if the row has nothing in it. Two candidates that differ are an error.
  absl::StatusOr<const Cell*> Find(const Row& row);
  // Whether a row has had the column, filled or not.
  bool seen() const { return seen_; }
  // Says that it is not among `present`, and what to do.
  std::string Missing(std::string_view present) const;

 private:
  struct Name {
    std::string text;
    int rank;  // The highest wins.
  };

  Column(std::string_view key, const std::string& chosen, std::vector<Name> usual);
  int Rank(std::string_view name) const;

  std::string key_;  // Of the source, if it has one that chooses the column.
  std::vector<Name> names_;
  bool seen_ = false;
};

// "a, b, c".
std::string NamesOf(const Row& row);

// Gives the sample the captions in `caption`, and as fields all other cells but `media`. Either
// may be null.
absl::Status FillSample(const Row& row, const Cell* media, const Cell* caption, Sample& sample);

}  // namespace vtrain::dataset
