// What every kind of manifest is read into.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

namespace vtrain::dataset {

struct Cell {
  enum class Kind {
    kText,    // Also a number. A null is empty.
    kList,    // Of texts, in `items`.
    kNested,  // Any other structure, written out in `text`.
    kBytes,   // Left in the file, in the column that `text` names.
  };

  bool empty() const { return text.empty() && items.empty(); }

  std::string name;  // As ColumnName gives it.
  Kind kind = Kind::kText;
  std::string text;
  std::vector<std::string> items;
};

struct Row {
  int64_t number = 0;  // Its first line or, in Parquet, its place. Both count from 1.
  std::vector<Cell> cells;
  char delimiter = ',';  // Any other leaves the comma free for decimals.
};

using RowSink = std::function<absl::Status(const Row&)>;

// Drops white space, no-break spaces included, from both ends.
std::string_view Trim(std::string_view text);

// " File Name" and "file-name" are "file_name".
std::string ColumnName(std::string_view written);

}  // namespace vtrain::dataset
