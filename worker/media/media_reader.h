#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <utility>

#include <absl/status/statusor.h>

#include "worker/media/footage.h"
#include "worker/media/frame_folder.h"
#include "worker/media/input.h"
#include "worker/media/media.h"

namespace vtrain::media {

// The bytes at a Location of kind kTableCell.
using CellReader = std::function<absl::StatusOr<std::string>(const Location&)>;

// DecoderPool's calls, in this process and with no protection from a file. It keeps the files that
// it read last open. Not thread-safe.
class MediaReader {
 public:
  // The caller vouches for a Location's own path; `may_read` is asked about the files in a folder.
  explicit MediaReader(AccessCheck may_read, CellReader read_cell = nullptr)
      : may_read_(std::move(may_read)), read_cell_(std::move(read_cell)) {}

  absl::StatusOr<Info> Probe(const Location& location);
  absl::Status Decode(const Location& location, const Window& window, uint8_t* rgb);

 private:
  struct Entry {
    Location location;
    std::array<int64_t, 4> version;  // Changes when the file does.
    std::unique_ptr<Footage> footage;
  };

  absl::StatusOr<Footage*> Find(const Location& location);
  absl::StatusOr<std::unique_ptr<Footage>> Open(const Location& location) const;
  absl::StatusOr<Input> OpenInput(const Location& location) const;
  void MakeRoom();

  AccessCheck may_read_;
  CellReader read_cell_;
  std::list<Entry> recent_;  // The latest first.
};

}  // namespace vtrain::media
