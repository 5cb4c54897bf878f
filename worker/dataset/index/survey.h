// Finds out what is in a list of sources.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "common/spec_tracks.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/dataset/index/probe_cache.h"
#include "worker/dataset/item.h"
#include "worker/dataset/plan/suitability.h"
#include "worker/dataset/sample_list.h"
#include "worker/media/decoder_pool.h"

namespace vtrain::dataset {

// Every entry of some sources, usable or not.
struct Survey {
  SampleList samples;
  // For each sample. A stamp is half of what StampOf gives.
  std::vector<Item> items;
  std::vector<uint32_t> stamps;
  // Only for those that are not usable.
  std::map<int64_t, std::string> problems;
  std::vector<std::string> notes;

  int64_t size() const { return samples.size(); }
  bool usable(int64_t sample) const { return !problems.contains(sample); }
  // "path: reason".
  std::string Explain(int64_t sample, std::string_view reason) const;
};

// In files.
struct Progress {
  std::atomic<int64_t> done = 0;
  std::atomic<int64_t> total = 0;
};

struct Surroundings {
  std::filesystem::path programs;  // As in media::DecoderOptions.
  std::filesystem::path cache;
  Progress& progress;
  std::stop_token stop;  // Makes all work end as CANCELLED.
};

media::DecoderOptions DecoderOptionsFor(const v1::Data& data, const Surroundings& surroundings);

class Surveyor {
 public:
  Surveyor(const v1::JobSpec& spec, const Surroundings& surroundings);

  // Adds the samples of the source with that number, without looking at them.
  absl::Status List(const v1::Source& source, int number, Survey& survey) const;
  // Looks at that source's samples, on all cores. Without a judge, any readable file is usable.
  absl::Status Inspect(int number, const std::optional<Suitability>& judge, Survey& survey);
  absl::Status cache_status() const { return cache_.status(); }

 private:
  absl::Status InspectOne(const media::Location& location, media::Info& info, uint32_t& half_stamp);
  absl::Status InspectTracks(int64_t number, Survey& survey);

  const Surroundings surroundings_;
  const spec::SampleNeeds needs_;
  const bool by_time_;
  ProbeCache cache_;
  media::DecoderPool decoders_;
  std::stop_callback<std::function<void()>> on_stop_;
};

// Where a source's samples lie in a survey.
struct SampleRange {
  int64_t begin, end;
};
SampleRange RangeOf(int source, const Survey& survey);

}  // namespace vtrain::dataset
