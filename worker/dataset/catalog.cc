// The format of index.json, which docs/index.md describes.
#include "worker/dataset/catalog.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include <absl/strings/escaping.h>
#include <nlohmann/json.hpp>

#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/json_reader.h"
#include "worker/media/location_kinds.h"

namespace vtrain::dataset {
namespace {

using Kind = media::Location::Kind;

constexpr int kFormatVersion = 3;
// An index that needs nothing of a later version has this one, which older releases read.
constexpr int kPlainVersion = 2;
// In the order of Kind.
constexpr std::array<std::string_view, 8> kKindNames{
    "file", "frames", "bytes", "cell", "strip", "rows", "skeletons", "labelled_masks"};

bool IsOfPlainVersion(Kind kind) { return kind <= Kind::kTableCell; }

int VersionFor(const SampleList& samples) {
  for (int64_t i = 0; i < samples.size(); ++i) {
    if (!samples.plain(i) || !IsOfPlainVersion(samples.location(i).kind)) return kFormatVersion;
  }
  return kPlainVersion;
}

// Printable ASCII that JSON takes as it is. Without an early exit, the loop is vectorised.
bool IsPlain(std::string_view text) {
  uint8_t others = 0;
  for (const uint8_t c : text) others |= c < 0x20 || c >= 0x7f || c == '"' || c == '\\' ? 1 : 0;
  return others == 0;
}

// Each of these appends `before`, and then a JSON value.
void Put(std::string& json, std::string_view before, std::string_view text) {
  json += before;
  if (IsPlain(text)) {
    json.append(1, '"').append(text).append(1, '"');
  } else {
    json += nlohmann::json(ValidUtf8(text)).dump();
  }
}

template <typename Number>
void PutNumber(std::string& json, std::string_view before, Number number) {
  std::array<char, 32> digits{};
  json.append(before).append(digits.data(),
                             std::to_chars(digits.begin(), digits.end(), number).ptr);
}

void Put(std::string& json, std::string_view before, const std::vector<std::string>& texts) {
  json.append(before).append(1, '[');
  for (const std::string& text : texts) Put(json, &text == texts.data() ? "" : ",", text);
  json += ']';
}

void PutLocation(std::string& json, const media::Location& media) {
  // JSON has no way to hold a file name that is not UTF-8.
  if (IsPlain(media.path) || ValidUtf8(media.path) == media.path) {
    Put(json, R"("path":)", media.path);
  } else {
    Put(json, R"("escaped_path":)", absl::CEscape(media.path));
  }
  if (media.kind != Kind::kFile) Put(json, R"(,"kind":)", kKindNames[static_cast<int>(media.kind)]);
  if (media.offset != 0) PutNumber(json, R"(,"offset":)", media.offset);
  if (media.size != 0) PutNumber(json, R"(,"size":)", media.size);
  if (!media.column.empty()) Put(json, R"(,"column":)", media.column);
  if (media::IsSequence(media.kind)) PutNumber(json, R"(,"frames_fps":)", media.frames_fps);
}

// Leaves its object open.
void PutPictures(std::string& json, const media::Location& media, std::string_view name,
                 const media::Info& info) {
  json += '{';
  PutLocation(json, media);
  Put(json, R"(,"name":)", name);
  PutNumber(json, R"(,"frames":)", info.frames);
  PutNumber(json, R"(,"fps":)", std::isfinite(info.fps) ? info.fps : 0);
  PutNumber(json, R"(,"width":)", info.width);
  PutNumber(json, R"(,"height":)", info.height);
  PutNumber(json, R"(,"duration":[)", info.duration.numerator);
  PutNumber(json, ",", info.duration.denominator);
  json += ']';
  if (info.image) json += R"(,"image":true)";
  if (info.hdr) json += R"(,"hdr":true)";
}

void PutVideo(std::string& json, const Sample& sample, const Item& item) {
  PutPictures(json, sample.media, sample.name, item);
  if (item.source != 0) PutNumber(json, R"(,"source":)", item.source);
  if (!sample.captions.empty()) Put(json, R"(,"captions":)", sample.captions);
  if (sample.caption_per_frame) json += R"(,"caption_per_frame":true)";
  for (const Track& track : sample.tracks) {
    json += &track == sample.tracks.data() ? R"(,"tracks":[)" : ",";
    PutPictures(json, track.media, track.name, track.info);
    json += &track == &sample.tracks.back() ? "}]" : "}";
  }
  for (const auto& field : sample.fields) {
    Put(json, &field == sample.fields.data() ? R"(,"fields":{)" : ",", field.first);
    Put(json, ":", field.second);
  }
  json += sample.fields.empty() ? "}" : "}}";
}

// Writes `count` elements, each on a line of its own.
absl::Status WriteList(WritableFile& file, std::string_view key, size_t count,
                       absl::FunctionRef<void(std::string& json, int64_t index)> put) {
  constexpr size_t kBufferBytes = 1 << 18;
  std::string json = absl::StrCat(",\n\"", key, "\":[");
  for (size_t i = 0; i < count; ++i) {
    json += i == 0 ? "\n" : ",\n";
    put(json, static_cast<int64_t>(i));
    if (json.size() < kBufferBytes) continue;
    VT_RETURN_IF_ERROR(file.Append(json));
    json.clear();
  }
  return file.Append(json + "\n]");
}

void ReadTexts(JsonReader& json, std::vector<std::string>& texts) {
  json.Array([&] { json.String(texts.emplace_back()); });
}

// These two return false for a key that is not theirs.
bool ReadInfoKey(JsonReader& json, std::string_view key, media::Info& info) {
  const auto read = [&](std::string_view name, auto& value) {
    if (key == name) json.Read(value);
    return key == name;
  };
  if (key == "duration") {
    int place = 0;
    json.Array(
        [&] { json.Read(place++ == 0 ? info.duration.numerator : info.duration.denominator); });
    return true;
  }
  return read("frames", info.frames) || read("fps", info.fps) || read("width", info.width) ||
         read("height", info.height) || read("image", info.image) || read("hdr", info.hdr);
}

bool ReadLocationKey(JsonReader& json, std::string_view key, media::Location& media) {
  std::string text;
  if (key == "path") {
    json.String(media.path);
  } else if (key == "escaped_path") {
    json.String(text);
    if (!absl::CUnescape(text, &media.path)) json.Fail("a path is broken");
  } else if (key == "kind") {
    json.String(text);
    const auto* name = std::ranges::find(kKindNames, text);
    if (name == kKindNames.end()) json.Fail("a kind is unknown");
    media.kind = static_cast<Kind>(name - kKindNames.begin());
  } else if (key == "offset") {
    json.Read(media.offset);
  } else if (key == "size") {
    json.Read(media.size);
  } else if (key == "column") {
    json.String(media.column);
  } else if (key == "frames_fps") {
    json.Read(media.frames_fps);
  } else {
    return false;
  }
  return true;
}

// Version 1 has only a path, frames and a rate. Its sizes stay 0.
void FillInVersion1(Sample& sample, Item& item) {
  constexpr int64_t kScale = 1'000'000;
  sample.name = ValidUtf8(std::filesystem::path(sample.media.path).filename().native());
  const int64_t rate = std::llround(item.fps * kScale);
  if (rate > 0) item.duration = {item.frames * kScale, rate};
}

bool IsPossible(const media::Location& media, const media::Info& info) {
  return !media.path.empty() && info.frames >= 1 && info.duration.denominator >= 1;
}

void ReadTrack(JsonReader& json, Track& track) {
  json.Object([&](std::string_view key) {
    if (ReadInfoKey(json, key, track.info) || ReadLocationKey(json, key, track.media)) return;
    if (key == "name") return json.String(track.name);
    json.Skip();
  });
  if (track.name.empty() || !IsPossible(track.media, track.info)) {
    json.Fail("a track lacks its name or path, or has impossible numbers");
  }
}

void ReadVideo(JsonReader& json, Catalog& catalog) {
  Sample sample;
  Item item;
  bool named = false;
  json.Object([&](std::string_view key) {
    if (ReadInfoKey(json, key, item) || ReadLocationKey(json, key, sample.media)) return;
    if (key == "name") {
      named = true;
      json.String(sample.name);
    } else if (key == "source") {
      json.Read(item.source);
    } else if (key == "caption_per_frame") {
      json.Read(sample.caption_per_frame);
    } else if (key == "tracks") {
      json.Array([&] { ReadTrack(json, sample.tracks.emplace_back()); });
    } else if (key == "captions") {
      ReadTexts(json, sample.captions);
    } else if (key == "fields") {
      json.Object(
          [&](std::string_view name) { json.String(sample.fields.emplace_back(name, "").second); });
    } else {
      json.Skip();
    }
  });
  if (!IsPossible(sample.media, item) || item.source < 0 ||
      (sample.caption_per_frame && std::ssize(sample.captions) != item.frames)) {
    return json.Fail("a video lacks its path or has impossible numbers");
  }
  if (!named) FillInVersion1(sample, item);
  catalog.Add(sample, item);
}

}  // namespace

absl::StatusOr<Catalog> Catalog::Read(const std::filesystem::path& file) {
  VT_ASSIGN_OR_RETURN(FileDescriptor opened, FileDescriptor::Open(file, O_RDONLY));
  JsonReader json(std::move(opened));
  Catalog catalog;
  int version = 0;
  bool has_videos = false;
  json.Object([&](std::string_view key) {
    if (key == "format_version") {
      json.Read(version);
    } else if (key == "videos") {
      has_videos = true;
      json.Array([&] { ReadVideo(json, catalog); });
    } else if (key == "left_out" || key == "notes") {
      ReadTexts(json, key == "notes" ? catalog.notes : catalog.left_out);
    } else {
      json.Skip();
    }
  });
  if (version > kFormatVersion) return Refused(file.string(), ": a newer vtrain wrote it");
  if (version < 1 || !has_videos) json.Fail("it lacks format_version or videos");
  VT_RETURN_IF_ERROR(About(file.string(), json.Finish()));
  return catalog;
}

absl::Status Catalog::Write(WritableFile& file) const {
  const auto write_texts = [&](std::string_view key, const std::vector<std::string>& texts) {
    return WriteList(file, key, texts.size(),
                     [&](std::string& json, int64_t i) { Put(json, "", texts[i]); });
  };
  VT_RETURN_IF_ERROR(file.Append(absl::StrCat(R"({"format_version":)", VersionFor(samples_))));
  VT_RETURN_IF_ERROR(write_texts("notes", notes));
  VT_RETURN_IF_ERROR(write_texts("left_out", left_out));
  VT_RETURN_IF_ERROR(WriteList(file, "videos", items_.size(), [&](std::string& json, int64_t i) {
    PutVideo(json, samples_[i], items_[i]);
  }));
  return file.Append("}\n");
}

}  // namespace vtrain::dataset
