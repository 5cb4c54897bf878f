#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/cache/content_hashes.h"
#include "worker/cache/shelf.h"
#include "worker/data/row.h"
#include "worker/engine/inputs.h"

namespace vtrain::engine {

// The names of what an encoder that applies gives for an identified row: one, or one for each
// frame's caption. None if its media cannot be read.
std::vector<std::string> EntriesOf(const Encoder& encoder, const data::Row& row);

// What a recipe's encoders have given for rows, kept in Inputs::cache. Thread-safe once it is open.
class InputCache {
 public:
  using Notice = std::function<void(const std::string&)>;

  // `inputs` must outlive it. Without `files`, it only reads.
  InputCache(const Inputs& inputs, FileSystem* files, Notice notice);

  // Hashes the encoders' files.
  absl::Status Open(at::Device device, const Cancelled& cancelled);
  // For one rank: tidies up, and says why entries that other encoders made are not used.
  absl::Status Label() const;

  // Sets `content` in the row and in its views, as far as encoders read them.
  void Identify(data::Row& row, const Cancelled& cancelled = {});
  // So that identifying its rows, on any rank, need not read it again.
  void HashTable(const std::string& path, const Cancelled& cancelled);
  // Without reading the entry. The row is identified.
  bool Has(const Encoder& encoder, const data::Row& row) const;
  // Identifies the row, and gives it the fields that the cache has.
  void Recall(data::Row& row);
  // Keeps the encoder's field of a row that was identified before it was decoded.
  absl::Status Keep(const Encoder& encoder, const data::Row& row);

  // Of the media, how many hold something else than when they were last hashed.
  int64_t changed_files() const { return media_hashes_.changed(); }
  // Names the spec's key first.
  void Say(const std::string& text) const { notice_(key_ + ": " + text); }
  const Notice& notice() const { return notice_; }

 private:
  absl::StatusOr<at::Tensor> Read(const Encoder& encoder, const data::Row& row) const;
  // Whether the files that the encoder read still hold what they did when the row was identified.
  bool Unchanged(const Encoder& encoder, const data::Row& row);
  absl::Status WithRemedy(const absl::Status& written) const;

  const Inputs& inputs_;
  std::string key_;
  Notice notice_;
  cache::Store store_;
  cache::ContentHashes media_hashes_;
  cache::ContentHashes encoder_hashes_;
  // Both by field. The second has each file's digest.
  std::map<std::string, cache::Shelf> shelves_;
  std::map<std::string, std::map<std::filesystem::path, std::string>> encoder_files_;
  std::atomic<int64_t> damaged_ = 0;
};

}  // namespace vtrain::engine
