#include "worker/media/diagnosis.h"

#include <algorithm>
#include <bit>
#include <string>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "common/status.h"

namespace vtrain::media {
namespace {

uint64_t BigEndian(std::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

// Walks an MP4's boxes as far as its index, which then says where each frame ends.
absl::Status CheckMp4(const Input& input) {
  for (int64_t position = 0;;) {
    const std::string box = input.Peek(position, 16);
    if (box.size() < 16) break;
    uint64_t size = BigEndian(box.substr(0, 4));
    if (size == 1) size = BigEndian(box.substr(8)) & INT64_MAX;
    const std::string type = box.substr(4, 4);
    VT_RETURN_IF_ERROR(CheckComplete(input, position + size));
    if (type == "moov" || type == "meta") return absl::OkStatus();
    if (size < 8) break;
    position += static_cast<int64_t>(size);
  }
  return Damaged("truncated: it has no index (moov box), as when a recording is broken off");
}

// Where Matroska's second element, the segment, ends. 0 if a live recording leaves that open.
uint64_t MatroskaSize(const Input& input) {
  constexpr int kIdBytes = 4;
  uint64_t end = 0;
  for (const std::string_view id : {"\x1A\x45\xDF\xA3", "\x18\x53\x80\x67"}) {
    const std::string element = input.Peek(static_cast<int64_t>(end), kIdBytes + 8);
    if (element.size() < kIdBytes + 8 || !element.starts_with(id)) return 0;
    const int length = std::countl_zero(static_cast<uint8_t>(element[kIdBytes])) + 1;
    if (length > 8) return 0;
    const uint64_t unknown = (uint64_t{1} << 7 * length) - 1;
    const uint64_t size = BigEndian(element.substr(kIdBytes, length)) & unknown;
    if (size == unknown) return 0;
    end += kIdBytes + length + size;
  }
  return end;
}

// AVI and WebP.
absl::Status CheckRiff(const Input& input, std::string_view head) {
  constexpr int kAnimated = 2;
  if (head.substr(8, 8) == "WEBPVP8X" && (head[20] & kAnimated) != 0) {
    return Damaged("an animated WebP, which FFmpeg cannot decode");
  }
  const uint64_t size = BigEndian(std::string(head.rend() - 8, head.rend() - 4));
  return size == UINT32_MAX ? absl::OkStatus() : CheckComplete(input, size + 8);
}

}  // namespace

absl::Status CheckComplete(const Input& input, uint64_t promised) {
  if (promised <= static_cast<uint64_t>(input.size())) return absl::OkStatus();
  return Damaged("truncated: it has ", input.size(), " bytes of at least ", promised);
}

absl::Status ExplainImageFailure(const Input& input, const absl::Status& failure) {
  const std::string head = input.Peek(0, 4), tail = input.Peek(input.size() - 8, 8);
  const bool cut = (head.starts_with("\xFF\xD8") && !tail.ends_with("\xFF\xD9")) ||
                   (head == "\x89PNG" && !tail.starts_with("IEND"));
  return cut ? Damaged("truncated: the image lacks its end") : failure;
}

absl::Status Diagnose(const Input& input) {
  if (input.size() == 0) return Damaged("the file is empty");
  std::string head(64, '\0');
  if (const int64_t got = input.Read(0, head.data(), std::ssize(head)); got < 0) {
    return OpenError(static_cast<int>(-got));
  }
  if (head.starts_with("version https://git-lfs")) {
    return Damaged("a Git LFS pointer, not the video; run `git lfs pull`");
  }
  const std::string_view text = absl::StripLeadingAsciiWhitespace(head);
  if (absl::StartsWithIgnoreCase(text, "<!doctype html") ||
      absl::StartsWithIgnoreCase(text, "<html")) {
    return Damaged("a web page, not the video");
  }
  if (head.substr(4, 4) == "ftyp") return CheckMp4(input);
  if (head.starts_with("RIFF")) return CheckRiff(input, head);
  return CheckComplete(input, MatroskaSize(input));
}

}  // namespace vtrain::media
