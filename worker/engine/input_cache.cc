#include "worker/engine/input_cache.h"

#include <algorithm>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/str_format.h>

#include "common/status.h"
#include "common/text.h"
#include "worker/cache/digest.h"
#include "worker/engine/encoder_reads.h"
#include "worker/media/decoding_version.h"

namespace vtrain::engine {
namespace {

std::string KeyOf(const media::Window& window, int64_t frames) {
  std::string key =
      absl::StrFormat("%d %d %d %d/%d %dx%d %a %a %d", window.first_frame, window.frames,
                      window.stride, window.fps.numerator, window.fps.denominator,
                      window.size.width, window.size.height, window.crop_x, window.crop_y, frames);
  // Entries from before there was a zoom keep their names.
  if (window.zoom != 1) absl::StrAppendFormat(&key, " %a", window.zoom);
  return key;
}

std::vector<std::string> EntriesOfViews(const Encoder& encoder, const data::Row& row) {
  std::string entry = cache::Digest({"views"});
  for (const std::string& name : encoder.views) {
    const data::View& view = row.views.at(name);
    if (!view.blank() && view.content.empty()) return {};
    // Blank views differ only in their shapes.
    const media::Window shape{.frames = view.window.frames, .size = view.window.size};
    entry = cache::Digest(
        {entry, view.content, KeyOf(view.blank() ? shape : view.window, shape.frames)});
  }
  return {entry};
}

}  // namespace

std::vector<std::string> EntriesOf(const Encoder& encoder, const data::Row& row) {
  using Reads = Encoder::Reads;
  if (encoder.reads == Reads::kViews) return EntriesOfViews(encoder, row);
  if (ReadsClip(encoder)) {
    if (row.content.empty()) return {};
    return {cache::Digest({encoder.reads == Reads::kClip ? "clip" : "first frame", row.content,
                           KeyOf(row.window, row.frames)})};
  }
  std::vector<std::string> entries =
      encoder.reads == Reads::kCaption ? std::vector{row.caption} : row.frame_captions;
  for (std::string& entry : entries) entry = cache::Digest({"caption", entry});
  return entries;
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
  const auto identify = [&](const media::Location& media, std::string& content) {
    // It is for the decoder to say what is wrong with the file.
    if (content.empty()) content = media_hashes_.Of(media, cancelled).value_or("");
  };
  for (const Encoder& encoder : inputs_.encoders) {
    if (!Applies(encoder, row)) continue;
    if (ReadsClip(encoder)) identify(row.media, row.content);
    for (const std::string& name : encoder.views) {
      if (data::View& view = row.views.at(name); !view.blank()) identify(view.media, view.content);
    }
  }
}

void InputCache::HashTable(const std::string& path, const Cancelled& cancelled) {
  media_hashes_.Of({.path = path}, cancelled).IgnoreError();
}

bool InputCache::Has(const Encoder& encoder, const data::Row& row) const {
  const std::vector<std::string> entries = EntriesOf(encoder, row);
  return !entries.empty() && std::ranges::all_of(entries, [&](const std::string& entry) {
    return shelves_.at(encoder.field).Has(entry);
  });
}

absl::StatusOr<at::Tensor> InputCache::Read(const Encoder& encoder, const data::Row& row) const {
  std::vector<at::Tensor> values;
  for (const std::string& entry : EntriesOf(encoder, row)) {
    VT_ASSIGN_OR_RETURN(values.emplace_back(), shelves_.at(encoder.field).Read(entry));
  }
  if (values.empty()) return absl::NotFoundError("");
  return encoder.reads == Encoder::Reads::kFrameCaptions ? at::stack(values) : values.front();
}

void InputCache::Recall(data::Row& row) {
  constexpr int64_t kAnnounced = 5;
  Identify(row);
  for (const Encoder& encoder : inputs_.encoders) {
    if (!Applies(encoder, row)) continue;
    const absl::StatusOr<at::Tensor> field = Read(encoder, row);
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

bool InputCache::Unchanged(const Encoder& encoder, const data::Row& row) {
  if (ReadsClip(encoder)) return media_hashes_.Of(row.media).value_or("") == row.content;
  return std::ranges::all_of(encoder.views, [&](const std::string& name) {
    const data::View& view = row.views.at(name);
    return view.blank() || media_hashes_.Of(view.media).value_or("") == view.content;
  });
}

absl::Status InputCache::Keep(const Encoder& encoder, const data::Row& row) {
  const std::vector<std::string> entries = EntriesOf(encoder, row);
  // If a file has changed meanwhile, the pixels may be of either version.
  if (entries.empty() || !Unchanged(encoder, row)) return absl::OkStatus();
  // The encoder may have been loaded long after its files were hashed.
  for (const auto& [file, content] : encoder_files_.at(encoder.field)) {
    if (encoder_hashes_.Of({.path = file}).value_or("") == content) continue;
    return Refused(key_, ": the encoder's file ", file.string(),
                   " has changed since the job began");
  }
  const at::Tensor& field = row.fields.at(encoder.field);
  const bool stacked = encoder.reads == Encoder::Reads::kFrameCaptions;
  for (int64_t i = 0; i < std::ssize(entries); ++i) {
    if (i > 0 && entries[i] == entries[i - 1]) continue;
    VT_RETURN_IF_ERROR(
        WithRemedy(shelves_.at(encoder.field).Write(entries[i], stacked ? field[i] : field)));
  }
  return absl::OkStatus();
}

absl::Status InputCache::WithRemedy(const absl::Status& written) const {
  if (written.ok()) return written;
  return {written.code(),
          absl::StrCat(key_, ": ", written.message(),
                       "; give it a folder that has room and may be written, or leave it out")};
}

}  // namespace vtrain::engine
