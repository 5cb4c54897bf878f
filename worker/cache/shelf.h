#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

#include "worker/cache/store.h"

namespace vtrain::cache {

// All that an encoder's results depend on, besides its input.
struct Origin {
  std::string field;
  std::map<std::string, std::string> settings;
  // Each file's name, by the digest of its content. The names only serve messages.
  std::map<std::string, std::string> files;
};

// The folder of one encoder's results. It is named after their origin, so another encoder never
// sees them. Thread-safe.
class Shelf {
 public:
  Shelf(const Store& store, Origin origin);

  std::filesystem::path folder() const { return store_.root() / name_; }

  bool Has(const std::string& entry) const;
  // A CPU tensor. NOT_FOUND if there is none.
  absl::StatusOr<at::Tensor> Read(const std::string& entry) const;
  // `value` is on the CPU, and contiguous.
  absl::Status Write(const std::string& entry, const at::Tensor& value) const;

  // Records the origin, if the shelf is new. It then returns why the most similar other shelf of
  // the field cannot serve, if there is one.
  absl::StatusOr<std::string> Label() const;

 private:
  const Store& store_;
  Origin origin_;
  std::string name_;
};

}  // namespace vtrain::cache
