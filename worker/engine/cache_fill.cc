#include "worker/engine/cache_fill.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>

#include "common/progress.h"
#include "common/status.h"
#include "worker/data/prefetcher.h"
#include "worker/engine/caught.h"
#include "worker/engine/feed.h"
#include "worker/engine/file_barrier.h"
#include "worker/engine/prompts.h"
#include "worker/engine/stopwatch.h"
#include "worker/report/rank_status.h"

namespace vtrain::engine {
namespace {

absl::Status Stopped() { return absl::CancelledError("stopped while filling the cache"); }

class Filler {
 public:
  Filler(const TrainingContext& context, const Inputs& inputs, const std::filesystem::path& staging,
         EncoderSet& encoders, InputCache& cache)
      : context_(context),
        inputs_(inputs),
        encoders_(encoders),
        cache_(cache),
        barrier_(context, staging),
        abandoned_([this] { return barrier_.Abandoned(); }) {}

  absl::Status Run(const Remainder& remainder) {
    // Rank 0 goes first, so that the others find the encoders' files downloaded and hashed.
    VT_RETURN_IF_ERROR(barrier_.Meet(leads() ? Open() : absl::OkStatus()));
    absl::Status surveyed = leads() ? absl::OkStatus() : Open();
    if (surveyed.ok()) surveyed = Survey(remainder);
    VT_RETURN_IF_ERROR(barrier_.Meet(surveyed));
    if (!Announce()) return absl::OkStatus();
    absl::Status encoded;
    for (size_t i = 0; encoded.ok() && i < missing_.size(); ++i) {
      encoded = Encode(inputs_.encoders[i], missing_[i]);
    }
    encoders_.Unload();
    VT_RETURN_IF_ERROR(barrier_.Meet(encoded));
    if (leads()) cache_.Say(absl::StrFormat("filled in %.0f s", watch_.seconds()));
    return absl::OkStatus();
  }

 private:
  bool leads() const { return context_.group.rank() == 0; }

  absl::Status Open() {
    VT_RETURN_IF_ERROR(cache_.Open(encoders_.device(), abandoned_));
    return leads() ? cache_.Label() : absl::OkStatus();
  }

  absl::Status Survey(const Remainder& remainder) {
    VT_ASSIGN_OR_RETURN(share_, ShareOfCache(context_, inputs_, remainder, abandoned_));
    VT_RETURN_IF_ERROR(HashFiles());
    for (const Encoder& encoder : inputs_.encoders) {
      std::vector<const data::Row*>& missing = missing_.emplace_back();
      std::set<std::string> entries;
      const bool of_captions = encoder.reads == Encoder::Reads::kCaption;
      for (const data::Row& row : of_captions ? share_.captions : share_.clips) {
        if (abandoned_()) return Stopped();
        // A file that cannot be read is for training to report. Copies of a file share entries.
        const std::string entry = Applies(encoder, row) ? EntryOf(encoder, row) : "";
        if (!entry.empty() && !cache_.Has(encoder, row) && entries.insert(entry).second) {
          missing.push_back(&row);
        }
        progress::Tick();
      }
    }
    return absl::OkStatus();
  }

  absl::Status HashFiles() {
    std::atomic<bool> leaving = false;
    data::Prefetcher<bool> hashed(
        std::ssize(share_.clips), {.threads = 8, .ahead = 256}, [&](int64_t i) {
          cache_.Identify(share_.clips[i], [&] { return leaving || context_.stop_requested(); });
          return true;
        });
    const absl::Cleanup leave = [&] { leaving = true; };
    for (size_t i = 0; i < share_.clips.size(); ++i, progress::Tick()) {
      if (abandoned_()) return Stopped();
      hashed.Next();
      if (TimeToSpeak()) {
        cache_.Say(absl::StrCat("has hashed ", 100 * i / share_.clips.size(), "% of the files"));
      }
    }
    return absl::OkStatus();
  }

  // Collective, right after a meeting. False if no rank has anything to encode.
  bool Announce() {
    for (const auto& rows : missing_) own_missing_ += std::ssize(rows);
    const at::Tensor sums = context_.group.SumOnHost(
        at::tensor({own_missing_, cache_.changed_files(), share_.taken, share_.distinct},
                   at::device(at::kCPU).dtype(at::kLong)));
    const auto* sum = sums.const_data_ptr<int64_t>();
    const int64_t missing = sum[0], changed = sum[1], taken = sum[2], distinct = sum[3];
    if (!leads() || missing == 0) return missing > 0;
    if (changed > 0) {
      cache_.Say(absl::StrCat(Counted(changed, "file"), changed == 1 ? " has" : " have",
                              " changed, and what was encoded before is not used. It stays in ",
                              inputs_.cache, ", which may be deleted while no job uses it"));
    }
    const v1::Data& data = context_.spec.data();
    const bool random_crop = data.crop() == v1::CROP_RANDOM;
    if (2 * distinct > taken && (random_crop || !data.has_starts())) {
      cache_.Say(absl::StrCat("the steps take ", Counted(taken, "clip"), ", of which ", distinct,
                              " differ, so it saves little and may grow large; set ",
                              data.has_starts() ? "" : "data.starts",
                              random_crop && !data.has_starts() ? " and " : "",
                              random_crop ? "data.crop: center" : "", ", or leave the cache out"));
    }
    cache_.Say(absl::StrCat("encoding ", missing, missing == 1 ? " entry" : " entries", " into ",
                            inputs_.cache));
    watch_ = Stopwatch();
    spoke_at_ = 0;
    return true;
  }

  bool TimeToSpeak() {
    constexpr double kSecondsBetween = 30;
    // Ever more rarely, since a fill may take days.
    if (!leads() || watch_.seconds() < 1.1 * spoke_at_ + kSecondsBetween) return false;
    spoke_at_ = watch_.seconds();
    return true;
  }

  // On the threads that read ahead.
  absl::StatusOr<data::Row> Prepare(const Encoder& encoder, data::Row row,
                                    media::DecoderPool& decoders) {
    // Another run may have got there first.
    if (cache_.Has(encoder, row)) return absl::AlreadyExistsError("");
    if (encoder.reads == Encoder::Reads::kCaption) return row;
    if (const std::scoped_lock lock(mutex_); quarantined_.contains(row.content)) {
      return absl::AbortedError("");
    }
    const absl::Status decoded = Decode(row, decoders);
    const std::scoped_lock lock(mutex_);
    if (absl::IsAborted(decoded)) quarantined_.insert(row.content);
    VT_RETURN_IF_ERROR(decoded);
    return row;
  }

  absl::Status Encode(const Encoder& encoder, const std::vector<const data::Row*>& missing) {
    media::DecoderPool decoders(DecodingOf(context_.spec.data(), context_.programs));
    const int threads = encoders_.device().is_cpu() ? 1 : std::min(at::get_num_threads(), 4);
    data::Prefetcher<absl::StatusOr<data::Row>> rows(
        std::ssize(missing), {threads, threads + 1},
        [&](int64_t i) { return Prepare(encoder, *missing[i], decoders); });
    const absl::Cleanup cancel = [&] { decoders.Cancel(); };
    for (size_t i = 0; i < missing.size(); ++i, ++done_, progress::Tick()) {
      if (abandoned_()) return Stopped();
      if (TimeToSpeak()) {
        cache_.Say(absl::StrFormat("%d%% encoded after %.0f s", 100 * done_ / own_missing_,
                                   watch_.seconds()));
      }
      absl::StatusOr<data::Row> row = rows.Next();
      if (absl::IsInternal(row.status())) return row.status();
      if (!row.ok()) continue;  // Training reports the clip, and replaces it.
      VT_RETURN_IF_ERROR(encoders_.Load(encoder, abandoned_));
      const auto encode = [&] { return encoders_.Encode(encoder, *row); };
      const absl::Status encoded = row->prompt ? Caught(encode) : encode();
      if (!encoded.ok() && row->prompt) continue;  // Its video reports that.
      VT_RETURN_IF_ERROR(encoded);
      VT_RETURN_IF_ERROR(cache_.Keep(encoder, *row));
    }
    return absl::OkStatus();
  }

  const TrainingContext& context_;
  const Inputs& inputs_;
  EncoderSet& encoders_;
  InputCache& cache_;
  FileBarrier barrier_;
  Cancelled abandoned_;
  CacheShare share_;
  std::vector<std::vector<const data::Row*>> missing_;  // By encoder.
  int64_t own_missing_ = 0;
  int64_t done_ = 0;
  Stopwatch watch_;
  double spoke_at_ = 0;
  std::mutex mutex_;
  std::set<std::string> quarantined_;  // The contents that took a decoder down.
};

}  // namespace

absl::Status FillCache(const TrainingContext& context, const Inputs& inputs,
                       const Remainder& remainder, const std::filesystem::path& staging,
                       EncoderSet& encoders, InputCache& cache) {
  report::Enter(v1::ACTIVITY_ENCODING);
  return Filler(context, inputs, staging, encoders, cache).Run(remainder);
}

}  // namespace vtrain::engine
