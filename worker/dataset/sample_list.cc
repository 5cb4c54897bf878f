#include "worker/dataset/sample_list.h"

#include <algorithm>
#include <bit>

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

  std::string_view Text() {
    const uint64_t size = Number();
    next_ += size;
    return {next_ - size, next_};
  }

 private:
  std::string_view::iterator next_;
};

void SampleList::Add(const Sample& sample) {
  const media::Location& media = sample.media;
  std::string_view stem = media.path;
  const bool ends_with_name = stem.ends_with(sample.name);
  if (ends_with_name) stem.remove_suffix(sample.name.size());
  thread_local std::string bytes;
  bytes.clear();
  PutText(bytes, stem);
  PutNumber(bytes, ends_with_name ? 1 : 0);
  PutNumber(bytes, static_cast<uint64_t>(media.kind));
  PutText(bytes, media.column);
  PutNumber(bytes, std::bit_cast<uint64_t>(media.frames_fps));
  PutNumber(bytes, sample.fields.size());
  for (const auto& field : sample.fields) PutText(bytes, field.first);
  if (shared_.empty() || !From(shared_.back()).starts_with(bytes)) shared_.push_back(Store(bytes));

  bytes.clear();
  PutNumber(bytes, shared_.size() - 1);
  PutText(bytes, sample.name);
  PutNumber(bytes, media.offset);
  PutNumber(bytes, media.size);
  PutNumber(bytes, sample.captions.size());
  for (const std::string& caption : sample.captions) PutText(bytes, caption);
  for (const auto& field : sample.fields) PutText(bytes, field.second);
  records_.push_back(Store(bytes));
}

void SampleList::Filter(const std::vector<bool>& keep) {
  size_t kept = 0;
  for (size_t i = 0; i < records_.size(); ++i) {
    if (keep[i]) records_[kept++] = records_[i];
  }
  records_.resize(kept);
}

Sample SampleList::operator[](int64_t index) const {
  Cursor record(From(records_[index]));
  Cursor shared(From(shared_[record.Number()]));
  Sample sample;
  sample.name = record.Text();
  sample.media = TakeLocation(record, shared, sample.name);
  sample.captions.resize(record.Number());
  for (std::string& caption : sample.captions) caption = record.Text();
  sample.fields.resize(shared.Number());
  for (auto& [name, value] : sample.fields) {
    name = shared.Text();
    value = record.Text();
  }
  return sample;
}

media::Location SampleList::location(int64_t index) const {
  Cursor record(From(records_[index]));
  Cursor shared(From(shared_[record.Number()]));
  const std::string_view name = record.Text();
  return TakeLocation(record, shared, name);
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
