#include "worker/dataset/index/survey.h"

#include <algorithm>
#include <mutex>
#include <thread>
#include <utility>

#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/index/stamp.h"
#include "worker/dataset/index/track_fit.h"
#include "worker/dataset/sources/sources.h"
#include "worker/media/companions.h"

namespace vtrain::dataset {
namespace {

absl::Status Stopped() { return absl::CancelledError("stopped while indexing"); }

// Calls `work` for each number of the range, until one call fails.
absl::Status InParallel(SampleRange range, const std::function<absl::Status(int64_t)>& work) {
  // Each thread may have a decoder process. With two, one hung file does not hold up all others.
  const int64_t threads = std::clamp<int64_t>(std::thread::hardware_concurrency(), 2, 32);
  std::vector<absl::Status> outcomes(std::min(threads, range.end - range.begin));
  std::atomic<int64_t> next = range.begin;
  std::vector<std::jthread> workers;
  workers.reserve(outcomes.size());
  for (absl::Status& outcome : outcomes) {
    workers.emplace_back([&] {
      for (int64_t i = next++; i < range.end; i = next++) {
        if (const absl::Status status = work(i); !status.ok()) {
          outcome = status;
          next = range.end;
        }
      }
    });
  }
  workers.clear();
  for (const absl::Status& outcome : outcomes) VT_RETURN_IF_ERROR(outcome);
  return absl::OkStatus();
}

}  // namespace

std::string Survey::Explain(int64_t sample, std::string_view reason) const {
  return ValidUtf8(absl::StrCat(Describe(samples[sample]), ": ", reason));
}

SampleRange RangeOf(int source, const Survey& survey) {
  const auto range = std::ranges::equal_range(survey.items, source, {}, &Item::source);
  return {range.begin() - survey.items.begin(), range.end() - survey.items.begin()};
}

media::DecoderOptions DecoderOptionsFor(const v1::Data& data, const Surroundings& surroundings) {
  return {.programs = surroundings.programs,
          .deadline = std::chrono::seconds(data.decode_seconds()),
          .memory_bytes = int64_t{data.decode_megabytes()} << 20};
}

Surveyor::Surveyor(const v1::JobSpec& spec, const Surroundings& surroundings)
    : surroundings_(surroundings),
      needs_(spec),
      by_time_(!spec.data().fps().empty()),
      cache_(surroundings.cache),
      decoders_(DecoderOptionsFor(spec.data(), surroundings)),
      on_stop_(surroundings.stop, [this] { decoders_.Cancel(); }) {}

absl::Status Surveyor::List(const v1::Source& source, int number, Survey& survey) const {
  const auto on_sample = [&](const Sample& sample, std::string problem) {
    if (!problem.empty()) survey.problems[survey.size()] = std::move(problem);
    survey.samples.Add(sample);
    survey.items.emplace_back().source = number;
    ++surroundings_.progress.total;
    return surroundings_.stop.stop_requested() ? Stopped() : absl::OkStatus();
  };
  const auto on_note = [&](const std::string& note) { survey.notes.push_back(ValidUtf8(note)); };
  return ListSamples(source, {on_sample, on_note}, needs_);
}

absl::Status Surveyor::Inspect(int number, const std::optional<Suitability>& judge,
                               Survey& survey) {
  survey.stamps.resize(survey.size());
  std::mutex mutex;
  std::map<int64_t, std::string> problems;
  VT_RETURN_IF_ERROR(InParallel(RangeOf(number, survey), [&](int64_t i) {
    if (surroundings_.stop.stop_requested()) return Stopped();
    if (survey.usable(i)) {
      Item& item = survey.items[i];
      absl::Status status = InspectOne(survey.samples.location(i), item, survey.stamps[i]);
      if (status.ok()) status = InspectTracks(i, survey);
      if (absl::IsCancelled(status) || absl::IsInternal(status)) return status;
      std::string problem = status.ok() && judge ? judge->WhyUnusable(survey.samples, i, item)
                                                 : std::string(status.message());
      if (!problem.empty()) {
        const std::lock_guard lock(mutex);
        problems[i] = std::move(problem);
      }
    }
    ++surroundings_.progress.done;
    return absl::OkStatus();
  }));
  survey.problems.merge(problems);
  return absl::OkStatus();
}

absl::Status Surveyor::InspectTracks(int64_t number, Survey& survey) {
  const bool needs_any = needs_.Use(spec::kMaskTrack, false) == spec::TrackUse::kRequired;
  if (!needs_any && survey.samples.plain(number)) return absl::OkStatus();
  Sample sample = survey.samples[number];
  for (Track& track : sample.tracks) {
    if (spec::FollowsFrames(track.name))
      track.media = media::AtRateOf(survey.items[number], track.media);
    uint32_t stamp = 0;
    VT_RETURN_IF_ERROR(About(absl::StrCat("its ", track.name, " (", track.media.path, ")"),
                             InspectOne(track.media, track.info, stamp)));
  }
  survey.samples.UpdateTracks(number, sample.tracks);
  return CheckTracksFit(sample, survey.items[number], needs_, by_time_);
}

absl::Status Surveyor::InspectOne(const media::Location& location, media::Info& info,
                                  uint32_t& half_stamp) {
  VT_ASSIGN_OR_RETURN(const uint64_t stamp, StampOf(location));
  half_stamp = static_cast<uint32_t>(stamp);
  std::optional<ProbeCache::Probed> probed = cache_.Find(location, stamp);
  if (!probed) {
    probed = decoders_.Probe(location);
    cache_.Remember(location, stamp, *probed);
  }
  if (probed->ok()) info = **probed;
  return probed->status();
}

}  // namespace vtrain::dataset
