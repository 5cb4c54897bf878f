// A dataset's usable samples, as a run freezes them. It needs neither FFmpeg nor Arrow.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "common/file_system.h"
#include "worker/dataset/item.h"
#include "worker/dataset/sample.h"
#include "worker/dataset/sample_list.h"

namespace vtrain::dataset {

class Catalog {
 public:
  Catalog() = default;
  // Both are in the same order.
  Catalog(SampleList samples, std::vector<Item> items)
      : samples_(std::move(samples)), items_(std::move(items)) {}

  // An index.json of any released version. Errors name the file.
  static absl::StatusOr<Catalog> Read(const std::filesystem::path& file);
  absl::Status Write(WritableFile& file) const;

  void Add(const Sample& sample, const Item& item) {
    samples_.Add(sample);
    items_.push_back(item);
  }
  std::span<const Item> items() const { return items_; }
  // Thread-safe.
  Sample sample(int64_t item) const { return samples_[item]; }

  // "path: problem" for each file that is not among them.
  std::vector<std::string> left_out;
  // What else the user should know.
  std::vector<std::string> notes;

 private:
  SampleList samples_;
  std::vector<Item> items_;
};

}  // namespace vtrain::dataset
