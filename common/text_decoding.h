// Turns a text file, as an editor or a spreadsheet saved it, into UTF-8 whose lines end in \n.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

namespace vtrain {

// Reads UTF-8, UTF-16, UTF-32 and Windows-1252, and drops byte-order marks. A mix of encodings, or
// what looks like another code page, is an error that starts with "name:line".
class TextDecoder {
 public:
  explicit TextDecoder(std::string name) : name_(std::move(name)) {}

  // Takes the file's next bytes, which may end anywhere, and appends to `text`.
  absl::Status Decode(std::string_view bytes, bool last, std::string& text);

  // This encoding, unlike the others, is a guess.
  bool is_windows_1252() const { return encoding_ == Encoding::kWindows1252; }

 private:
  enum class Encoding { kUnknown, kAscii, kUtf8, kWindows1252, kWide };

  void Detect(std::string_view start);
  // These consume at least one character.
  absl::Status DecodeNarrow(std::string_view& bytes, std::string& text);
  absl::Status DecodeWide(std::string_view& bytes, std::string& text);
  absl::Status Put(char32_t code, std::string& text);
  absl::Status Error(std::string_view cause) const;

  std::string name_;
  std::string undecoded_;
  Encoding encoding_ = Encoding::kUnknown;
  size_t unit_bytes_ = 1;
  bool big_endian_ = false;
  bool after_return_ = false;
  int accents_in_a_row_ = 0;
  int64_t line_ = 1;
};

absl::StatusOr<std::string> DecodeText(std::string_view bytes, std::string name);

}  // namespace vtrain
