#include "worker/program/archive/zip.h"

#include <cstdint>
#include <stdexcept>

#include "common/status.h"
#include "common/text.h"

namespace vtrain::program {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4", kEntry = "PK\1\2", kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6", kEnd64Locator = "PK\6\7";
// A 32-bit field with this value is continued in a Zip64 record.
constexpr uint64_t kOverflowed = 0xffffffff;

std::string_view Piece(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) throw std::out_of_range("zip");
  return bytes.substr(offset, size);
}

uint64_t Number(std::string_view bytes, uint64_t offset, size_t width) {
  uint64_t number = 0;
  for (int shift = 0; const char byte : Piece(bytes, offset, width)) {
    number |= uint64_t{static_cast<unsigned char>(byte)} << shift;
    shift += 8;
  }
  return number;
}

// The bytes from a record on, which starts with its signature.
std::string_view RecordAt(std::string_view archive, uint64_t offset, std::string_view signature) {
  if (Piece(archive, offset, signature.size()) != signature) throw std::out_of_range("zip");
  return archive.substr(offset);
}

std::string_view Directory(std::string_view archive, size_t end) {
  constexpr size_t kLocatorBytes = 20;
  if (end >= kLocatorBytes && archive.substr(end - kLocatorBytes).starts_with(kEnd64Locator)) {
    const auto record = RecordAt(archive, Number(archive, end - kLocatorBytes + 8, 8), kEnd64);
    return Piece(archive, Number(record, 48, 8), Number(record, 40, 8));
  }
  return Piece(archive, Number(archive, end + 16, 4), Number(archive, end + 12, 4));
}

std::string_view Zip64Field(std::string_view extra) {
  while (!extra.empty()) {
    const std::string_view field = Piece(extra, 4, Number(extra, 2, 2));
    if (Number(extra, 0, 2) == 1) return field;
    extra.remove_prefix(4 + field.size());
  }
  return {};
}

std::string_view Contents(std::string_view archive, std::string_view entry,
                          std::string_view extra) {
  uint64_t size = Number(entry, 24, 4), packed_size = Number(entry, 20, 4);
  uint64_t offset = Number(entry, 42, 4), next = 0;
  for (uint64_t* field : {&size, &packed_size, &offset}) {
    if (*field == kOverflowed) *field = Number(Zip64Field(extra), 8 * next++, 8);
  }
  const std::string_view header = RecordAt(archive, offset, kLocalHeader);
  return Piece(header, 30 + Number(header, 26, 2) + Number(header, 28, 2), size);
}

}  // namespace

absl::StatusOr<Records> ListRecords(std::string_view archive) try {
  if (!archive.starts_with(kLocalHeader)) return Invalid("is not a file from torch.export.save");
  constexpr size_t kLongestTail = 1 << 17;
  const size_t tail = archive.size() - std::min(archive.size(), kLongestTail);
  const size_t end = archive.substr(tail).rfind(kEnd);
  if (end == std::string_view::npos) return Invalid("the file is cut short");
  Records records;
  for (std::string_view rest = Directory(archive, tail + end); !rest.empty();) {
    const std::string_view entry = RecordAt(rest, 0, kEntry);
    const std::string_view name = Piece(entry, 46, Number(entry, 28, 2));
    const std::string_view extra = Piece(entry, 46 + name.size(), Number(entry, 30, 2));
    if (Number(entry, 10, 2) != 0) {
      return Invalid(Printable(name), " is compressed; use the file as torch.export.save wrote it");
    }
    records.emplace(name.substr(name.find('/') + 1), Contents(archive, entry, extra));
    rest = rest.substr(46 + name.size() + extra.size() + Number(entry, 32, 2));
  }
  return records;
} catch (const std::out_of_range&) {
  return Invalid("is a damaged zip archive");
}

}  // namespace vtrain::program
