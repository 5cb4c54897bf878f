#include "worker/engine/input_cache.h"

#include <algorithm>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/str_format.h>

#include "common/status.h"
#include "common/text.h"
#include "worker/cache/digest.h"
#include "worker/engine/encoder_set.h"
#include "worker/media/decoding_version.h"

namespace vtrain::engine {
namespace {

bool ReadsPixels(const Encoder& encoder) { return encoder.reads != Encoder::Reads::kCaption; }

}  // namespace

std::string EntryOf(const Encoder& encoder, const data::Row& row) {
  if (!ReadsPixels(encoder)) return cache::Digest({"caption", row.caption});
  if (row.content.empty()) return "";
  const media::Window& window = row.window;
  return cache::Digest(
      {encoder.reads == Encoder::Reads::kClip ? "clip" : "first frame", row.content,
       absl::StrFormat("%d %d %d %d/%d %dx%d %a %a %d", window.first_frame, window.frames,
                       window.stride, window.fps.numerator, window.fps.denominator,
                       window.size.width, window.size.height, window.crop_x, window.crop_y,
                       row.frames)});
}

InputCache::InputCache(const Inputs& inputs, FileSystem* files, Notice notice)
    : inputs_(inputs),
      key_(inputs.key + ".cache"),
      notice_(std::move(notice)),
      store_(inputs.cache, files),
      media_hashes_(store_),
      encoder_hashes_(store_) {}

absl::Status InputCache::Open(at::Device device, const Cancelled& cancelled) {
  for (const Encoder& encoder : inputs_.encoders) {
    cache::Origin origin{encoder.field, encoder.settings};
    if (ReadsPixels(encoder)) {
      origin.settings["vtrain's decoding version"] = absl::StrCat(media::kDecodingVersion);
    }
    if (device.is_cuda() && at::globalContext().allowTF32CuBLAS()) {
      origin.settings["train.tf32"] = "true";
    }
    VT_ASSIGN_OR_RETURN(const auto files, encoder.files(cancelled));
    auto& contents = encoder_files_[encoder.field];
    for (const std::filesystem::path& file : files) {
      VT_ASSIGN_OR_RETURN(const std::string content,
                          About(key_, encoder_hashes_.Of({.path = file}, cancelled)));
      origin.files[content] = file.filename();
      contents[file] = content;
    }
    shelves_.try_emplace(encoder.field, store_, std::move(origin));
  }
  return absl::OkStatus();
}

absl::Status InputCache::Label() const {
  store_.RemoveOldDrafts();
  for (const auto& [field, shelf] : shelves_) {
    const absl::StatusOr<std::string> stale = shelf.Label();
    VT_RETURN_IF_ERROR(WithRemedy(stale.status()));
    if (!stale->empty()) Say(*stale);
  }
  return absl::OkStatus();
}

void InputCache::Identify(data::Row& row, const Cancelled& cancelled) {
  if (row.media.path.empty() || std::ranges::none_of(inputs_.encoders, ReadsPixels)) return;
  // It is for the decoder to say what is wrong with the file.
  row.content = media_hashes_.Of(row.media, cancelled).value_or("");
}

bool InputCache::Has(const Encoder& encoder, const data::Row& row) const {
  const std::string entry = EntryOf(encoder, row);
  return !entry.empty() && shelves_.at(encoder.field).Has(entry);
}

void InputCache::Recall(data::Row& row) {
  constexpr int64_t kAnnounced = 5;
  Identify(row);
  for (const Encoder& encoder : inputs_.encoders) {
    const std::string entry = Applies(encoder, row) ? EntryOf(encoder, row) : "";
    if (entry.empty()) continue;
    const absl::StatusOr<at::Tensor> field = shelves_.at(encoder.field).Read(entry);
    if (field.ok()) row.fields[encoder.field] = *field;
    if (field.ok() || absl::IsNotFound(field.status())) continue;
    const std::string text =
        absl::StrCat("the entry for ", row.name,
                     " is damaged, and is encoded again: ", field.status().message());
    if (const int64_t count = ++damaged_; count > kAnnounced) {
      LOG(WARNING) << Printable(text);
    } else {
      Say(text + (count == kAnnounced ? "; see logs/ for more" : ""));
    }
  }
}

absl::Status InputCache::Keep(const Encoder& encoder, const data::Row& row) {
  const std::string entry = EntryOf(encoder, row);
  // If the file has changed meanwhile, the pixels may be of either version.
  if (entry.empty() ||
      (ReadsPixels(encoder) && media_hashes_.Of(row.media).value_or("") != row.content)) {
    return absl::OkStatus();
  }
  // The encoder may have been loaded long after its files were hashed.
  for (const auto& [file, content] : encoder_files_.at(encoder.field)) {
    if (encoder_hashes_.Of({.path = file}).value_or("") == content) continue;
    return Refused(key_, ": the encoder's file ", file.string(),
                   " has changed since the job began");
  }
  return WithRemedy(shelves_.at(encoder.field).Write(entry, row.fields.at(encoder.field)));
}

absl::Status InputCache::WithRemedy(const absl::Status& written) const {
  if (written.ok()) return written;
  return {written.code(),
          absl::StrCat(key_, ": ", written.message(),
                       "; give it a folder that has room and may be written, or leave it out")};
}

}  // namespace vtrain::engine
