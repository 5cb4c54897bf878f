#include "worker/engine/cache_fill.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>
#include <set>
#include <system_error>
#include <unordered_set>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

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

std::string Gigabytes(double bytes) {
  return absl::StrFormat("%.1f GB", std::ceil(bytes / 1e8) / 10);
}

int64_t BytesOfEntry(const Encoder& encoder, const data::Row& row) {
  const media::Window& window = WindowOf(encoder, row);
  const int64_t frames = encoder.views.empty() ? row.frames : window.frames;
  return c10::multiply_integers(encoder.shape(frames, window.size)) *
         static_cast<int64_t>(at::elementSize(encoder.model.type));
}

// Stands for the files that the encoder reads.
std::string ContentOf(const Encoder& encoder, const data::Row& row) {
  std::string content = ReadsClip(encoder) ? row.content : "";
  for (const std::string& name : encoder.views) content += row.views.at(name).content;
  return content;
}

// The keys that would make clips repeat.
std::vector<std::string_view> RemediesForFewRepeats(const v1::Data& data) {
  std::vector<std::string_view> keys;
  if (!data.has_starts()) keys.emplace_back("data.starts");
  if (data.crop() == v1::CROP_RANDOM) keys.emplace_back("data.crop: center");
  if (data.min_crop_area() < 1) keys.emplace_back("data.min_crop_area: 1");
  return keys;
}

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
    absl::Status shared = leads() ? absl::OkStatus() : Open();
    if (shared.ok()) shared = TakeShare(remainder);
    VT_RETURN_IF_ERROR(barrier_.Meet(shared));
    VT_RETURN_IF_ERROR(barrier_.Meet(Survey()));
    const bool announced = Announce();
    absl::Status encoded = EncodeMissing();
    if (encoded.ok()) encoded = EncodeSubstitutes(remainder);
    encoders_.Unload();
    VT_RETURN_IF_ERROR(barrier_.Meet(encoded));
    if (announced) cache_.Say(absl::StrFormat("filled in %.0f s", watch_.seconds()));
    return absl::OkStatus();
  }

 private:
  bool leads() const { return context_.group.rank() == 0; }

  absl::Status Open() {
    VT_RETURN_IF_ERROR(cache_.Open(encoders_.device(), abandoned_));
    return leads() ? cache_.Label() : absl::OkStatus();
  }

  absl::Status TakeShare(const Remainder& remainder) {
    VT_ASSIGN_OR_RETURN(share_, ShareOfCache(context_, inputs_, remainder, abandoned_));
    return Hash(std::ssize(share_.tables), "tables", [&](int64_t i, const Cancelled& cancelled) {
      cache_.HashTable(share_.tables[i], cancelled);
    });
  }

  const std::vector<SharedRow>& RowsOf(const Encoder& encoder) const {
    if (ReadsPixels(encoder)) return share_.clips;
    return encoder.reads == Encoder::Reads::kCaption ? share_.captions : share_.frame_captions;
  }

  absl::Status Survey() {
    VT_RETURN_IF_ERROR(
        Hash(std::ssize(share_.clips), "files", [&](int64_t i, const Cancelled& cancelled) {
          cache_.Identify(share_.clips[i], cancelled);
        }));
    missing_.clear();
    any_undecoded_ = false;
    for (const Encoder& encoder : inputs_.encoders) {
      std::vector<const data::Row*>& missing = missing_.emplace_back();
      std::set<std::string> seen;
      for (const data::Row& row : RowsOf(encoder)) {
        if (abandoned_()) return Stopped();
        if (!Applies(encoder, row)) continue;
        // A file that cannot be read is for training to report. Copies of a file share entries.
        const std::vector<std::string> entries = EntriesOf(encoder, row);
        any_undecoded_ |= entries.empty();
        if (!entries.empty() && !cache_.Has(encoder, row) && seen.insert(entries.front()).second) {
          missing.push_back(&row);
          ++own_missing_;
          own_bytes_ += BytesOfEntry(encoder, row);
        }
        progress::Tick();
      }
    }
    return absl::OkStatus();
  }

  absl::Status Hash(int64_t count, std::string_view what,
                    const std::function<void(int64_t, const Cancelled&)>& hash) {
    std::atomic<bool> leaving = false;
    data::Prefetcher<bool> hashed(count, {.threads = 8, .ahead = 256}, [&](int64_t i) {
      hash(i, [&] { return leaving || context_.stop_requested(); });
      return true;
    });
    const absl::Cleanup leave = [&] { leaving = true; };
    for (int64_t i = 0; i < count; ++i, progress::Tick()) {
      if (abandoned_()) return Stopped();
      hashed.Next();
      if (TimeToSpeak()) {
        cache_.Say(absl::StrCat("has hashed ", 100 * i / count, "% of the ", what));
      }
    }
    return absl::OkStatus();
  }

  // Collective, right after a meeting. True on rank 0 if any rank has something to encode.
  bool Announce() {
    const at::Tensor sums = context_.group.SumOnHost(at::tensor(
        {own_missing_, cache_.changed_files(), share_.taken, share_.distinct, own_bytes_},
        at::device(at::kCPU).dtype(at::kLong)));
    const auto* sum = sums.const_data_ptr<int64_t>();
    const int64_t missing = sum[0], changed = sum[1], taken = sum[2], distinct = sum[3];
    if (!leads() || missing == 0) return false;
    if (changed > 0) {
      cache_.Say(absl::StrCat(Counted(changed, "file"), changed == 1 ? " has" : " have",
                              " changed, and what was encoded before is not used. It stays in ",
                              inputs_.cache, ", which may be deleted while no job uses it"));
    }
    const std::vector<std::string_view> remedies = RemediesForFewRepeats(context_.spec.data());
    if (2 * distinct > taken && !remedies.empty()) {
      cache_.Say(absl::StrCat("the steps take ", Counted(taken, "clip"), ", of which ", distinct,
                              " differ, so it saves little and may grow large; set ",
                              absl::StrJoin(remedies, " and "), ", or leave the cache out"));
    }
    const auto bytes = static_cast<double>(sum[4]);
    cache_.Say(absl::StrCat("encoding ", missing, missing == 1 ? " entry" : " entries",
                            ", of up to ", Gigabytes(bytes), ", into ", inputs_.cache));
    std::error_code error;
    const auto room = static_cast<double>(std::filesystem::space(inputs_.cache, error).available);
    if (!error && bytes > room) {
      cache_.Say(absl::StrCat(
          "only ", Gigabytes(room),
          " are free there, so the job may fail; make room, or give it another folder"));
    }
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
    if (!ReadsPixels(encoder)) return row;
    const std::string content = ContentOf(encoder, row);
    if (const std::scoped_lock lock(mutex_); quarantined_.contains(content)) {
      return absl::AbortedError("");
    }
    AskForPixels(encoder, row);
    const absl::Status decoded = Decode(row, decoders);
    const std::scoped_lock lock(mutex_);
    if (absl::IsAborted(decoded)) quarantined_.insert(content);
    VT_RETURN_IF_ERROR(decoded);
    return row;
  }

  absl::Status EncodeMissing() {
    for (size_t i = 0; i < missing_.size(); ++i) {
      VT_RETURN_IF_ERROR(Encode(inputs_.encoders[i], missing_[i]));
    }
    return absl::OkStatus();
  }

  // Of the share that has just been encoded.
  std::unordered_set<uint64_t> Undecoded() const {
    std::unordered_set<uint64_t> clips;
    if (!any_undecoded_) return clips;
    for (const SharedRow& row : share_.clips) {
      const auto lacks = [&](const Encoder& encoder) {
        return ReadsPixels(encoder) && Applies(encoder, row) && !cache_.Has(encoder, row);
      };
      if (!row.prompt && std::ranges::any_of(inputs_.encoders, lacks)) clips.insert(row.clip);
      progress::Tick();
    }
    return clips;
  }

  // What training will take instead, so that it need not load encoders beside the model.
  absl::Status EncodeSubstitutes(const Remainder& remainder) {
    // Where more fail in a row, so much is unreadable that training will hardly go on.
    constexpr int kChoices = 8;
    const v1::Train& train = context_.spec.train();
    std::unordered_set<uint64_t> undecoded = Undecoded();
    if (undecoded.empty()) return absl::OkStatus();
    VT_ASSIGN_OR_RETURN(std::vector<Place> places,
                        PlacesOf(undecoded, train, remainder, abandoned_));
    for (int choice = 1; choice <= kChoices && !places.empty(); ++choice) {
      share_ = Substitute(places, choice, train, inputs_, remainder);
      VT_RETURN_IF_ERROR(Survey());
      VT_RETURN_IF_ERROR(EncodeMissing());
      undecoded = Undecoded();
      std::erase_if(places, [&](const Place& place) { return !undecoded.contains(place.clip); });
    }
    return absl::OkStatus();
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
      any_undecoded_ |= !row.ok() && !absl::IsAlreadyExists(row.status());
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
  int64_t own_bytes_ = 0;
  bool any_undecoded_ = false;  // Of the share.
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
