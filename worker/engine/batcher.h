#pragma once

#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "common/random_key.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/data/row.h"
#include "worker/dataset/catalog.h"
#include "worker/dataset/plan/planner.h"
#include "worker/engine/encoder_set.h"
#include "worker/engine/input_cache.h"
#include "worker/report/event_sink.h"

namespace vtrain::engine {

// What decides among a file's captions. `place` is data::KeyOfPlace.
inline RandomKey KeyOfCaption(const v1::Train& train, RandomKey place) {
  return place.With("caption").With(train.seed());
}

// A clip's row, without fields. Without a key, it has its file's first caption.
data::Row RowOf(const dataset::Sample& sample, const media::Window& window, const Inputs& inputs,
                std::optional<RandomKey> caption_key);

// Zeros in the shapes of a real batch, on the CPU.
data::Batch BlankBatch(const Inputs& inputs, int64_t clips, const media::Window& window);

// Makes the batches that a recipe needs, in two halves: what a loader's thread may do before a clip
// is decoded, and what the training thread must do afterwards.
class Batcher {
 public:
  // `cache` may be null. All must outlive it.
  Batcher(const Inputs& inputs, EncoderSet& encoders, InputCache* cache, report::EventSink& events)
      : inputs_(inputs), encoders_(encoders), cache_(cache), events_(events) {}

  const Inputs& inputs() const { return inputs_; }
  bool has_cache() const { return cache_ != nullptr; }
  // If so, batches need neither half.
  bool only_video() const {
    return inputs_.video && inputs_.encoders.empty() && inputs_.columns.empty();
  }

  // The row with its columns and what the cache has. Thread-safe.
  data::Row Begin(const dataset::Catalog& catalog, const dataset::Clip& clip,
                  std::optional<RandomKey> caption_key) const;
  // Encodes what the rows still lack, and adds them to their batches, which hold only `video`.
  absl::Status Finish(std::span<data::Batch> batches, std::span<std::vector<data::Row>> rows);
  // The same for a batch of one row, which has its pixels if it needs them.
  absl::StatusOr<data::Batch> FinishOne(data::Row row);

 private:
  // Whether there was any.
  absl::StatusOr<bool> EncodeMissing(std::span<std::vector<data::Row>> rows);
  void Keep(const Encoder& encoder, const data::Row& row);

  const Inputs& inputs_;
  EncoderSet& encoders_;
  InputCache* cache_;
  report::EventSink& events_;
  int misses_in_a_row_ = 0;
  bool announced_miss_ = false;
  bool announced_failure_ = false;
};

}  // namespace vtrain::engine
