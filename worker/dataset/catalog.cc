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

namespace vtrain::dataset {
namespace {

using Kind = media::Location::Kind;

constexpr int kFormatVersion = 2;
// In the order of Kind.
constexpr std::array<std::string_view, 4> kKindNames{"file", "frames", "bytes", "cell"};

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
  if (media.kind == Kind::kFrameFolder) PutNumber(json, R"(,"frames_fps":)", media.frames_fps);
}

void PutVideo(std::string& json, const Sample& sample, const Item& item) {
  json += '{';
  PutLocation(json, sample.media);
  Put(json, R"(,"name":)", sample.name);
  PutNumber(json, R"(,"frames":)", item.frames);
  PutNumber(json, R"(,"fps":)", std::isfinite(item.fps) ? item.fps : 0);
  PutNumber(json, R"(,"width":)", item.width);
  PutNumber(json, R"(,"height":)", item.height);
  PutNumber(json, R"(,"duration":[)", item.duration.numerator);
  PutNumber(json, ",", item.duration.denominator);
  json += ']';
  if (item.image) json += R"(,"image":true)";
  if (item.hdr) json += R"(,"hdr":true)";
  if (item.source != 0) PutNumber(json, R"(,"source":)", item.source);
  if (!sample.captions.empty()) Put(json, R"(,"captions":)", sample.captions);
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
bool ReadItemKey(JsonReader& json, std::string_view key, Item& item) {
  const auto read = [&](std::string_view name, auto& value) {
    if (key == name) json.Read(value);
    return key == name;
  };
  if (key == "duration") {
    int place = 0;
    json.Array(
        [&] { json.Read(place++ == 0 ? item.duration.numerator : item.duration.denominator); });
    return true;
  }
  return read("frames", item.frames) || read("fps", item.fps) || read("width", item.width) ||
         read("height", item.height) || read("image", item.image) || read("hdr", item.hdr) ||
         read("source", item.source);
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

void ReadVideo(JsonReader& json, Catalog& catalog) {
  Sample sample;
  Item item;
  bool named = false;
  json.Object([&](std::string_view key) {
    if (ReadItemKey(json, key, item) || ReadLocationKey(json, key, sample.media)) return;
    if (key == "name") {
      named = true;
      json.String(sample.name);
    } else if (key == "captions") {
      ReadTexts(json, sample.captions);
    } else if (key == "fields") {
      json.Object(
          [&](std::string_view name) { json.String(sample.fields.emplace_back(name, "").second); });
    } else {
      json.Skip();
    }
  });
  if (sample.media.path.empty() || item.frames < 1 || item.source < 0 ||
      item.duration.denominator < 1) {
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
  VT_RETURN_IF_ERROR(file.Append(absl::StrCat(R"({"format_version":)", kFormatVersion)));
  VT_RETURN_IF_ERROR(write_texts("notes", notes));
  VT_RETURN_IF_ERROR(write_texts("left_out", left_out));
  VT_RETURN_IF_ERROR(WriteList(file, "videos", items_.size(), [&](std::string& json, int64_t i) {
    PutVideo(json, samples_[i], items_[i]);
  }));
  return file.Append("}\n");
}

}  // namespace vtrain::dataset
