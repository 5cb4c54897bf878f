#include "worker/media/encoded_rows.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>

#include "common/status.h"
#include "common/text.h"
#include "worker/media/location_kinds.h"
#include "worker/media/picture_sequence.h"
#include "worker/media/row_finder.h"
#include "worker/media/video.h"

namespace vtrain::media {
namespace {

// "frame 3 (KEY)".
std::string NameOf(int frame, std::string_view row) {
  constexpr size_t kLongestKey = 200;
  const std::string_view key = row.substr(0, std::min(row.find_first_of("\t\n"), kLongestKey));
  return absl::StrCat("frame ", frame, " (", Printable(key), ")");
}

// The last cell of a row, or of the end of one, unless that only says whether the row is valid.
absl::StatusOr<std::string_view> PictureCell(std::string_view row) {
  const auto take = [&] {
    const size_t tab = row.rfind('\t');
    const std::string_view cell = row.substr(tab + 1);
    row = row.substr(0, tab == std::string_view::npos ? 0 : tab);
    return absl::StripAsciiWhitespace(cell);
  };
  std::string_view cell = take();
  if (absl::EqualsIgnoreCase(cell, "false") || cell == "0") {
    return Damaged("its row is marked as not valid");
  }
  if (absl::EqualsIgnoreCase(cell, "true") || cell == "1") cell = take();
  if (cell.empty() || cell == "None") return Damaged("its row has no image");
  return cell;
}

absl::StatusOr<std::unique_ptr<Footage>> OpenRow(std::string_view row) {
  if (!absl::StrContains(row, '\t')) return Damaged("its row has no image");
  VT_ASSIGN_OR_RETURN(const std::string_view cell, PictureCell(row));
  std::string bytes;
  if (!absl::Base64Unescape(cell, &bytes)) return Damaged("its image is not in base64");
  return OpenVideo(Input::OfBytes(std::move(bytes)));
}

class EncodedRows final : public PictureSequence {
 public:
  EncodedRows(RowFinder rows, FrameTimes times)
      : PictureSequence(std::move(times)), rows_(std::move(rows)) {}

  absl::StatusOr<Info> Probe() override {
    if (rows_.count() == 1) return ProbeFirst();
    constexpr int64_t kEndBytes = 32;
    for (int frame = 0; frame < rows_.count(); ++frame) {
      VT_ASSIGN_OR_RETURN(const std::string end, rows_.End(frame, kEndBytes));
      if (const absl::Status valid = PictureCell(end).status(); !valid.ok()) {
        return About(NameOf(frame, rows_.Read(frame).value_or("")), valid);
      }
    }
    return PictureSequence::Probe();
  }

  absl::Status Decode(const Window& window, uint8_t* rgb) override {
    Window counted = window;
    if (rows_.count() == 1) counted.fps = {};
    return PictureSequence::Decode(counted, rgb);
  }

  int64_t Rest() override { return 2 * int64_t{sizeof(int64_t)} * rows_.count(); }

 private:
  absl::StatusOr<Info> ProbeFirst() override {
    VT_ASSIGN_OR_RETURN(const std::string row, rows_.Read(0));
    const std::string name = NameOf(0, row);
    VT_ASSIGN_OR_RETURN(const std::unique_ptr<Footage> image, About(name, OpenRow(row)));
    VT_ASSIGN_OR_RETURN(const Info info, About(name, image->Probe()));
    if (!info.image) return Damaged(name, ": its row has a video, not an image");
    return info;
  }

  absl::Status DecodeOne(int frame, const Window& window, uint8_t* rgb) override {
    VT_ASSIGN_OR_RETURN(const std::string row, rows_.Read(frame));
    const std::string name = NameOf(frame, row);
    VT_ASSIGN_OR_RETURN(const std::unique_ptr<Footage> image, About(name, OpenRow(row)));
    return About(name, image->Decode(window, rgb));
  }

  RowFinder rows_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Footage>> OpenEncodedRows(const Location& location,
                                                         const AccessCheck& may_read) {
  VT_ASSIGN_OR_RETURN(FrameTimes times, FrameTimes::OfPictures(location.size, location.frames_fps));
  VT_ASSIGN_OR_RETURN(Input file, Input::OfFile(location.path));
  RowFinder rows(std::move(file), location.offset, static_cast<int>(location.size));
  if (const std::string path = LineIndexOf(location.path);
      location.column == kLineIndex && location.size > 1 && may_read(path).ok()) {
    if (const absl::StatusOr<Input> index = Input::OfFile(path); index.ok()) rows.Consult(*index);
  }
  return std::make_unique<EncodedRows>(std::move(rows), std::move(times));
}

}  // namespace vtrain::media
