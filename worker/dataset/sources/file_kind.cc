#include "worker/dataset/sources/file_kind.h"

#include <unordered_map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

namespace vtrain::dataset {

FileKind KindOf(std::string_view path) {
  static const auto by_extension = [] {
    std::unordered_map<std::string_view, FileKind> kinds;
    const auto add = [&](FileKind kind, std::string_view extensions) {
      for (const std::string_view extension : absl::StrSplit(extensions, ' ')) {
        kinds[extension] = kind;
      }
    };
    add(FileKind::kVideo, kVideoExtensions);
    add(FileKind::kImage, kImageExtensions);
    add(FileKind::kTar, ".tar");
    add(FileKind::kCompressed, ".gz .tgz .bz2 .xz .zst .zip .7z .rar");
    add(FileKind::kCsv, ".csv .tsv");
    add(FileKind::kJson, ".json .jsonl .ndjson");
    add(FileKind::kParquet, ".parquet");
    add(FileKind::kSpreadsheet, ".xlsx .xls .ods");
    add(FileKind::kText, ".txt");
    return kinds;
  }();
  const auto found = by_extension.find(absl::AsciiStrToLower(path.substr(Stem(path).size())));
  return found == by_extension.end() ? FileKind::kOther : found->second;
}

}  // namespace vtrain::dataset
