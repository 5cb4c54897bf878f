#include "worker/dataset/sample_list.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace vtrain::dataset {
namespace {

constexpr size_t kBlockBytes = 1 << 20;

// Seven bits a byte, as in Protobuf.
void PutNumber(std::string& bytes, uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  bytes += static_cast<char>(number);
}

void PutText(std::string& bytes, std::string_view text) {
  PutNumber(bytes, text.size());
  bytes += text;
}

// What probing changes of a track. It has a fixed size, so that it can be replaced where it lies.
struct Probed {
  media::Info info;
  double frames_fps;
};

void PutProbed(std::span<const Track> tracks, char* place) {
  for (const Track& track : tracks) {
    const Probed probed{track.info, track.media.frames_fps};
    std::memcpy(place, &probed, sizeof(probed));
    place += sizeof(probed);
  }
}

// A track's path mostly starts as its sample's does, and in a tar or a table it is the same.
void PutTrackPlace(std::string& bytes, const media::Location& track, std::string_view path) {
  const size_t common = std::ranges::mismatch(track.path, path).in2 - path.begin();
  PutNumber(bytes, common);
  PutText(bytes, std::string_view(track.path).substr(common));
  PutNumber(bytes, track.offset);
  PutNumber(bytes, track.size);
}

}  // namespace

class SampleList::Cursor {
 public:
  explicit Cursor(std::string_view bytes) : next_(bytes.begin()) {}

  uint64_t Number() {
    uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
      const auto byte = static_cast<uint8_t>(*next_++);
      number |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return number;
    }
  }

  std::string_view Bytes(uint64_t size) {
    next_ += size;
    return {next_ - size, next_};
  }

  std::string_view Text() { return Bytes(Number()); }

 private:
  std::string_view::iterator next_;
};

// A sample whose name comes next.
struct SampleList::Opened {
  Cursor record;
  Cursor shared;
  bool caption_per_frame;
  std::string_view probed;  // For each track.
};

void SampleList::Add(const Sample& sample) {
  const media::Location& media = sample.media;
  std::string_view stem = media.path;
  const bool ends_with_name = stem.ends_with(sample.name);
  if (ends_with_name) stem.remove_suffix(sample.name.size());
  thread_local std::string bytes;
  bytes.clear();
  PutNumber(bytes, sample.caption_per_frame ? 1 : 0);
  PutNumber(bytes, sample.tracks.size());
  PutText(bytes, stem);
  PutNumber(bytes, ends_with_name ? 1 : 0);
  PutNumber(bytes, static_cast<uint64_t>(media.kind));
  PutText(bytes, media.column);
  PutNumber(bytes, std::bit_cast<uint64_t>(media.frames_fps));
  PutNumber(bytes, sample.fields.size());
  for (const auto& field : sample.fields) PutText(bytes, field.first);
  for (const Track& track : sample.tracks) {
    PutText(bytes, track.name);
    PutNumber(bytes, static_cast<uint64_t>(track.media.kind));
    PutText(bytes, track.media.column);
  }
  if (shared_.empty() || !From(shared_.back()).starts_with(bytes)) shared_.push_back(Store(bytes));

  bytes.clear();
  PutNumber(bytes, shared_.size() - 1);
  const size_t probed = bytes.size();
  bytes.resize(probed + sample.tracks.size() * sizeof(Probed));
  PutProbed(sample.tracks, &bytes[probed]);
  PutText(bytes, sample.name);
  PutNumber(bytes, media.offset);
  PutNumber(bytes, media.size);
  PutNumber(bytes, sample.captions.size());
  for (const std::string& caption : sample.captions) PutText(bytes, caption);
  for (const auto& field : sample.fields) PutText(bytes, field.second);
  for (const Track& track : sample.tracks) PutTrackPlace(bytes, track.media, media.path);
  records_.push_back(Store(bytes));
}

void SampleList::Filter(const std::vector<bool>& keep) {
  size_t kept = 0;
  for (size_t i = 0; i < records_.size(); ++i) {
    if (keep[i]) records_[kept++] = records_[i];
  }
  records_.resize(kept);
}

void SampleList::UpdateTracks(int64_t index, std::span<const Track> tracks) {
  const std::string_view probed = Open(index).probed;
  std::string& block = blocks_[records_[index].block];
  PutProbed(tracks.first(probed.size() / sizeof(Probed)), &block[probed.data() - block.data()]);
}

Sample SampleList::operator[](int64_t index) const {
  Opened opened = Open(index);
  Cursor& record = opened.record;
  Cursor& shared = opened.shared;
  Sample sample;
  sample.caption_per_frame = opened.caption_per_frame;
  sample.name = record.Text();
  sample.media = TakeLocation(record, shared, sample.name);
  sample.captions.resize(record.Number());
  for (std::string& caption : sample.captions) caption = record.Text();
  sample.fields.resize(shared.Number());
  for (auto& [name, value] : sample.fields) {
    name = shared.Text();
    value = record.Text();
  }
  TakeTracks(opened, sample);
  return sample;
}

media::Location SampleList::location(int64_t index) const {
  Opened opened = Open(index);
  const std::string_view name = opened.record.Text();
  return TakeLocation(opened.record, opened.shared, name);
}

bool SampleList::plain(int64_t index) const {
  const Opened opened = Open(index);
  return !opened.caption_per_frame && opened.probed.empty();
}

SampleList::Opened SampleList::Open(int64_t index) const {
  Cursor record(From(records_[index]));
  Cursor shared(From(shared_[record.Number()]));
  const bool caption_per_frame = shared.Number() != 0;
  const std::string_view probed = record.Bytes(shared.Number() * sizeof(Probed));
  return {record, shared, caption_per_frame, probed};
}

void SampleList::TakeTracks(Opened& opened, Sample& sample) {
  for (size_t at = 0; at < opened.probed.size(); at += sizeof(Probed)) {
    Probed probed{};
    std::memcpy(&probed, &opened.probed[at], sizeof(probed));
    Track& track = sample.tracks.emplace_back();
    track.name = opened.shared.Text();
    track.info = probed.info;
    track.media.frames_fps = probed.frames_fps;
    track.media.kind = static_cast<media::Location::Kind>(opened.shared.Number());
    track.media.column = opened.shared.Text();
    track.media.path.assign(sample.media.path, 0, opened.record.Number());
    track.media.path += opened.record.Text();
    track.media.offset = static_cast<int64_t>(opened.record.Number());
    track.media.size = static_cast<int64_t>(opened.record.Number());
  }
}

media::Location SampleList::TakeLocation(Cursor& record, Cursor& shared, std::string_view name) {
  media::Location media;
  const std::string_view stem = shared.Text();
  const std::string_view ending = shared.Number() != 0 ? name : "";
  media.path.reserve(stem.size() + ending.size());
  media.path.append(stem).append(ending);
  media.kind = static_cast<media::Location::Kind>(shared.Number());
  media.column = shared.Text();
  media.frames_fps = std::bit_cast<double>(shared.Number());
  media.offset = static_cast<int64_t>(record.Number());
  media.size = static_cast<int64_t>(record.Number());
  return media;
}

SampleList::Place SampleList::Store(std::string_view bytes) {
  if (blocks_.empty() || blocks_.back().size() + bytes.size() > kBlockBytes) {
    blocks_.emplace_back().reserve(std::max(kBlockBytes, bytes.size()));
  }
  const Place place{static_cast<uint32_t>(blocks_.size() - 1),
                    static_cast<uint32_t>(blocks_.back().size())};
  blocks_.back() += bytes;
  return place;
}

std::string_view SampleList::From(Place place) const {
  return std::string_view(blocks_[place.block]).substr(place.offset);
}

}  // namespace vtrain::dataset
