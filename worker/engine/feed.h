#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/data/loader.h"
#include "worker/engine/batcher.h"
#include "worker/engine/job_data.h"
#include "worker/engine/trainer.h"

namespace vtrain::engine {

// `programs` is the folder of vt-decoder.
media::DecoderOptions DecodingOf(const v1::Data& data, const std::filesystem::path& programs);

// One rank's data: training clips step by step, from any position, and a reader of held-out ones.
class Feed {
 public:
  // `planner` plans `catalogs.train`. All must outlive it.
  Feed(const TrainingContext& context, const Catalogs& catalogs, const dataset::Planner& planner,
       Batcher& batcher);
  ~Feed() { decoders_.Cancel(); }

  data::ClipReader& train_reader() { return reader_; }
  data::ClipReader& validation_reader() { return validation_reader_; }
  // Of the step that Next will load.
  int64_t position() const { return position_; }

  void Seek(int64_t position, int64_t steps_to_come);
  absl::StatusOr<std::vector<data::Batch>> Next();

  // These three are about the step loaded last, over all ranks.
  int64_t CountClips() const;
  // The metrics of its packs, if it has any. Samples that were too long for one are announced.
  std::map<std::string, double> ReportPacks(double step_seconds);
  // Names the first few planned clips of these micro-batches.
  std::string Describe(const std::vector<int64_t>& micro_batches) const;

 private:
  // Of `data.cache_megabytes`.
  struct CacheBytes {
    int64_t train = 0;
    int64_t validation = 0;
  };

  CacheBytes ShareCache(const Catalogs& catalogs) const;
  double BytesOfBatch() const;
  data::PrefetchOptions Prefetching() const;

  const TrainingContext& context_;
  const dataset::Planner& planner_;
  Batcher& batcher_;
  std::vector<dataset::BatchShape> shapes_;  // None for packs.
  CacheBytes cache_bytes_;
  media::DecoderPool decoders_;
  data::ClipReader reader_;
  data::ClipReader validation_reader_;
  data::BadFiles bad_files_;
  std::optional<data::Loader> loader_;
  int64_t position_ = 0;
  int64_t last_position_ = 0;
  int64_t replaced_clips_ = 0;
  int64_t announced_oversize_ = 0;
};

}  // namespace vtrain::engine
