#include "common/text_decoding.h"

#include <algorithm>
#include <cstring>

#include "common/status.h"
#include "common/text.h"

namespace vtrain {
namespace {

using std::string_view_literals::operator""sv;

constexpr size_t kLongestCharacter = 4;
// Western words never have more; Cyrillic, Greek or Chinese ones in their own code pages do.
constexpr int kMostAccentsInARow = 3;
// Bytes 0x80 to 0x9f, of which five mean nothing. The others are Unicode's.
constexpr auto kWindows1252 = U"€\0‚ƒ„…†‡ˆ‰Š‹Œ\0Ž\0\0‘’“”•–—˜™š›œ\0žŸ"sv;

// Eight bytes at a time, since nearly all of a large manifest passes through here.
size_t CountPrintableAscii(std::string_view bytes) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  size_t count = 0;
  for (uint64_t word = 0; count + sizeof word <= bytes.size(); count += sizeof word) {
    std::memcpy(&word, &bytes[count], sizeof word);
    if (((word | (word - ' ' * kOnes)) & 0x80 * kOnes) != 0) break;
  }
  while (count < bytes.size() && static_cast<signed char>(bytes[count]) >= ' ') ++count;
  return count;
}

}  // namespace

absl::Status TextDecoder::Decode(std::string_view bytes, bool last, std::string& text) {
  undecoded_ += bytes;
  std::string_view rest = undecoded_;
  while (rest.size() >= (last ? 1 : kLongestCharacter)) {
    if (encoding_ == Encoding::kUnknown) Detect(rest);
    VT_RETURN_IF_ERROR(encoding_ == Encoding::kWide ? DecodeWide(rest, text)
                                                    : DecodeNarrow(rest, text));
  }
  undecoded_.erase(0, undecoded_.size() - rest.size());
  return absl::OkStatus();
}

// Without a byte-order mark, the zeros of the first character tell, as in JSON and YAML.
void TextDecoder::Detect(std::string_view start) {
  big_endian_ = start.starts_with("\xfe\xff") || start.starts_with('\0');
  const bool little_endian = start.starts_with("\xff\xfe") || start.substr(1).starts_with('\0');
  encoding_ = big_endian_ || little_endian ? Encoding::kWide : Encoding::kAscii;
  const bool four = start.size() >= 4 && start.substr(big_endian_ ? 0 : 2, 2) == "\0\0"sv;
  unit_bytes_ = four ? 4 : 2;
}

absl::Status TextDecoder::DecodeNarrow(std::string_view& bytes, std::string& text) {
  if (const size_t plain = CountPrintableAscii(bytes); plain > 0) {
    text.append(bytes, 0, plain);
    bytes.remove_prefix(plain);
    after_return_ = false;
    accents_in_a_row_ = 0;
    return absl::OkStatus();
  }
  const auto byte = static_cast<unsigned char>(bytes[0]);
  auto [size, code] = FirstCharacter(bytes);
  if (size != 1) {
    const Encoding seen = size == 0 ? Encoding::kWindows1252 : Encoding::kUtf8;
    if (encoding_ == Encoding::kAscii) encoding_ = seen;
    if (encoding_ != seen) return Error("the file mixes UTF-8 with another encoding");
  }
  accents_in_a_row_ = size == 0 ? accents_in_a_row_ + 1 : 0;
  if (size == 0) {
    code = byte < 0xa0 ? kWindows1252[byte - 0x80] : byte;
    if (code == 0 || accents_in_a_row_ > kMostAccentsInARow) {
      return Error("the text is neither UTF-8 nor Windows-1252");
    }
  }
  bytes.remove_prefix(std::max<size_t>(size, 1));
  return Put(code, text);
}

absl::Status TextDecoder::DecodeWide(std::string_view& bytes, std::string& text) {
  constexpr char32_t kInvalid = 0x110000;
  const auto take = [&] {
    if (bytes.size() < unit_bytes_) return kInvalid;
    char32_t unit = 0;
    for (size_t i = 0; i < unit_bytes_; ++i) {
      unit = unit << 8 | static_cast<unsigned char>(bytes[big_endian_ ? i : unit_bytes_ - 1 - i]);
    }
    bytes.remove_prefix(unit_bytes_);
    return unit;
  };
  char32_t code = take();
  if (IsSurrogate(code))
    code = unit_bytes_ == 2 ? JoinSurrogates(code, take()).value_or(kInvalid) : kInvalid;
  if (code >= kInvalid) return Error(absl::StrCat("the text is not valid UTF-", 8 * unit_bytes_));
  return Put(code, text);
}

absl::Status TextDecoder::Put(char32_t code, std::string& text) {
  if (code == 0) return Error("the file is not text, since it holds a zero byte");
  const bool after_return = std::exchange(after_return_, code == '\r');
  if (code == 0xfeff || (code == '\n' && after_return)) return absl::OkStatus();
  if (code == '\r') code = '\n';
  if (code == '\n') ++line_;
  AppendUtf8(code, text);
  return absl::OkStatus();
}

absl::Status TextDecoder::Error(std::string_view cause) const {
  return Invalid(name_, ":", line_, ": ", cause, "; save it as UTF-8");
}

absl::StatusOr<std::string> DecodeText(std::string_view bytes, std::string name) {
  std::string text;
  VT_RETURN_IF_ERROR(TextDecoder(std::move(name)).Decode(bytes, /*last=*/true, text));
  return text;
}

}  // namespace vtrain
