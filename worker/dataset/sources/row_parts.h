#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/dataset/sample.h"
#include "worker/dataset/sources/columns.h"
#include "worker/dataset/sources/listing.h"

namespace vtrain::dataset {

// Reads what only some jobs take from a row. Each step takes its cells out of the sample's fields,
// which FillSample has set.
class RowParts {
 public:
  struct TrackCell {
    std::string_view track;
    const Cell& cell;
    // If it names no media, it is only a field, as a `source` of "youtube" is.
    bool by_guess;
  };

  explicit RowParts(Listing& listing);

  // The filled cells of the tracks that the job may read.
  absl::StatusOr<std::vector<TrackCell>> FindTracks(const Row& row, const Cell* media,
                                                    const Cell* caption);
  // Gives the sample its captions for each frame, or its instruction and question, if the job reads
  // those. An error is a problem of this sample alone.
  absl::Status TakeTexts(const Row& row, const Cell* caption, Sample& sample);
  bool saw_frame_captions() const { return frame_captions_.seen(); }

 private:
  struct TrackColumn {
    std::string_view track;
    Column column;
    bool by_guess;
  };

  absl::Status TakeFrameCaptions(const Row& row, const Cell* caption, Sample& sample);

  Listing& listing_;
  std::vector<TrackColumn> tracks_;
  Column frame_captions_ = Column::OfFrameCaptions();
};

void RemoveField(std::string_view name, Sample& sample);

}  // namespace vtrain::dataset
