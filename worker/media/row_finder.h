#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/media/input.h"

namespace vtrain::media {

// Some consecutive lines of a large file.
class RowFinder {
 public:
  RowFinder(Input file, int64_t offset, int count)
      : file_(std::move(file)), count_(count), edges_{offset} {}

  // `index` has a line with the decimal offset of each of the file's rows. Without it, or once it
  // proves wrong, a row is found by reading those before it.
  void Consult(const Input& index);

  int count() const { return count_; }
  absl::StatusOr<std::string> Read(int row);
  // At most that many of its last bytes.
  absl::StatusOr<std::string> End(int row, int64_t bytes);

 private:
  absl::Status FindEnd(int row);
  // From `begin` to the end of the row.
  absl::StatusOr<std::string> ReadFrom(int64_t begin, int row) const;
  bool EndsWell(std::string_view bytes, int row) const;
  // False if no index was in use.
  bool DropIndex();

  Input file_;
  int count_;
  std::vector<int64_t> edges_;  // Where the first rows start, and the last of them ends.
  bool indexed_ = false;
};

}  // namespace vtrain::media
