#pragma once

#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "common/random_key.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/data/loader.h"
#include "worker/data/row.h"
#include "worker/dataset/catalog.h"
#include "worker/dataset/plan/planner.h"
#include "worker/engine/assembly.h"
#include "worker/engine/encoder_set.h"
#include "worker/engine/input_cache.h"

namespace vtrain::engine {

// What decides among a file's captions. `place` is data::KeyOfPlace.
inline RandomKey KeyOfCaption(const v1::Train& train, RandomKey place) {
  return place.With("caption").With(train.seed());
}

// A clip's row, with its views and without fields. Without a key, it is for evaluation, and has its
// file's first caption.
data::Row RowOf(const dataset::Catalog& catalog, const dataset::Clip& clip, const Inputs& inputs,
                std::optional<RandomKey> caption_key);

// Makes the batches that a recipe needs, in two halves: what a loader's thread may do before a clip
// is decoded, and what the training thread must do afterwards.
class Batcher {
 public:
  // `cache` may be null. All must outlive it.
  Batcher(const Inputs& inputs, EncoderSet& encoders, InputCache* cache)
      : inputs_(inputs), encoders_(encoders), cache_(cache) {}

  const Inputs& inputs() const { return inputs_; }
  bool has_cache() const { return cache_ != nullptr; }
  // If so, batches need neither half.
  bool only_video() const {
    return inputs_.video && inputs_.encoders.empty() && inputs_.columns.empty() &&
           !inputs_.complete && !inputs_.collate;
  }

  // Makes a loader of the catalog's training clips do the first half. The arguments must outlive
  // it.
  void BeginRowsIn(data::LoaderOptions& options, const dataset::Catalog& catalog,
                   const v1::Train& train) const;
  // The row with its columns and what the cache has. Thread-safe.
  data::Row Begin(const dataset::Catalog& catalog, const dataset::Clip& clip,
                  std::optional<RandomKey> caption_key) const;
  // Encodes what the rows still lack, and adds them to their batches, which hold only `video`.
  absl::Status Finish(std::span<data::Batch> batches, std::span<std::vector<data::Row>> rows);
  // The same for an evaluation's batch of one row, which has the pixels that it needs.
  absl::StatusOr<data::Batch> FinishOne(data::Row row);

 private:
  absl::Status Encode(std::span<std::vector<data::Row>> rows);
  // Whether there was any.
  absl::StatusOr<bool> EncodeMissing(std::span<std::vector<data::Row>> rows);
  void Keep(const Encoder& encoder, const data::Row& row);

  const Inputs& inputs_;
  EncoderSet& encoders_;
  InputCache* cache_;
  int misses_in_a_row_ = 0;
  bool announced_miss_ = false;
  bool announced_failure_ = false;
};

}  // namespace vtrain::engine
