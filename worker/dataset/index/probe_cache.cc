#include "worker/dataset/index/probe_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <xxhash.h>

#include "common/file_descriptor.h"
#include "common/random_key.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::dataset {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLogs = 4096;
// Raise the number when records change, or when decoders would answer differently.
constexpr std::string_view kExtension = ".probes1";
constexpr std::string_view kMagic = "\xf7vtp";

// On disk, kMagic precedes it. The problem's text and a checksum of both follow it.
struct Record {
  uint64_t location, stamp;
  double fps;
  Rational duration;
  int32_t frames, width, height;
  uint16_t problem_bytes;
  uint8_t image, hdr;
};
static_assert(sizeof(Record) == 56, "it must have no padding");
constexpr size_t kFixedBytes = kMagic.size() + sizeof(Record) + sizeof(uint64_t);

uint64_t Hash(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t HashOf(const media::Location& location) {
  return RandomKey(Hash(location.path))
      .With(static_cast<uint64_t>(location.kind))
      .With(location.offset)
      .With(location.size)
      .With(location.column)
      .With(std::bit_cast<uint64_t>(location.frames_fps))
      .value();
}

size_t LogOf(std::string_view path) { return Hash(path.substr(0, path.rfind('/'))) % kLogs; }

// A decoder also calls a file damaged when the disk or the system fails it.
bool IsLasting(const absl::Status& problem) {
  for (const int error : {EIO, ESTALE, ETIMEDOUT, ENOTCONN, EAGAIN, EMFILE, ENFILE, ENOMEM}) {
    if (absl::StrContains(problem.message(), std::strerror(error))) return false;
  }
  return absl::IsDataLoss(problem);
}

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

// The cache lies outside the roots of a confined job, where FileDescriptor::Open would refuse.
absl::StatusOr<FileDescriptor> OpenUnconfined(const fs::path& path, int flags) {
  const int number = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (number < 0) return absl::ErrnoToStatus(errno, "cannot open " + path.string());
  return FileDescriptor(number, path);
}

absl::Status Append(const fs::path& path, std::string_view bytes) {
  if (!path.has_parent_path()) return Refused("neither HOME nor XDG_CACHE_HOME is set");
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  VT_RETURN_IF_ERROR(
      absl::ErrnoToStatus(error.value(), "cannot create " + path.parent_path().string()));
  VT_ASSIGN_OR_RETURN(const auto file, OpenUnconfined(path, O_WRONLY | O_CREAT | O_APPEND));
  return file.Write(bytes);
}

}  // namespace

fs::path ProbeCache::DefaultFolder() {
  for (const auto& [variable, below] : {std::pair{"VT_INDEX_CACHE", ""},
                                        {"XDG_CACHE_HOME", "/vtrain/index"},
                                        {"HOME", "/.cache/vtrain/index"}}) {
    if (const std::string value = Environment(variable); !value.empty()) return value + below;
  }
  return {};
}

ProbeCache::ProbeCache(fs::path folder, int64_t max_bytes)
    : folder_(std::move(folder)), max_bytes_(max_bytes), logs_(kLogs) {}

ProbeCache::~ProbeCache() {
  if (!added_.empty()) Trim();
}

std::optional<ProbeCache::Probed> ProbeCache::Find(const media::Location& location,
                                                   uint64_t stamp) {
  const auto answer = [](const Entry& entry) {
    return entry.problem.ok() ? Probed(entry.info) : Probed(entry.problem);
  };
  const size_t number = LogOf(location.path);
  Log& log = logs_[number];
  std::call_once(log.loaded, [&] { log.entries = Load(number); });
  const uint64_t hash = HashOf(location);
  const auto old = std::ranges::lower_bound(log.entries, hash, {}, &Entry::location);
  if (old != log.entries.end() && old->location == hash && old->stamp == stamp) return answer(*old);
  const std::lock_guard lock(mutex_);
  const auto added = added_.find(hash);
  if (added != added_.end() && added->second.stamp == stamp) return answer(added->second);
  return std::nullopt;
}

void ProbeCache::Remember(const media::Location& location, uint64_t stamp, const Probed& probed) {
  if (!probed.ok() && !IsLasting(probed.status())) return;
  const Entry entry{HashOf(location), stamp, probed.value_or(media::Info()), probed.status()};
  const absl::Status written = Append(PathOf(LogOf(location.path)), Encode(entry));
  const std::lock_guard lock(mutex_);
  added_[entry.location] = entry;
  status_.Update(written);
}

absl::Status ProbeCache::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

std::string ProbeCache::Encode(const Entry& entry) {
  const media::Info& info = entry.info;
  const std::string_view problem = entry.problem.message().substr(0, UINT16_MAX);
  const Record record{.location = entry.location,
                      .stamp = entry.stamp,
                      .fps = info.fps,
                      .duration = info.duration,
                      .frames = info.frames,
                      .width = info.width,
                      .height = info.height,
                      .problem_bytes = static_cast<uint16_t>(problem.size()),
                      .image = info.image,
                      .hdr = info.hdr};
  const std::string body = absl::StrCat(BytesOf(record), problem);
  return absl::StrCat(kMagic, body, BytesOf(Hash(body)));
}

std::vector<ProbeCache::Entry> ProbeCache::Decode(std::string_view log, size_t& damaged_bytes) {
  std::vector<Entry> entries;
  entries.reserve(log.size() / kFixedBytes);
  damaged_bytes = log.size();
  for (size_t start = 0; (start = log.find(kMagic)) != std::string_view::npos;) {
    log.remove_prefix(start + kMagic.size());
    Record record{};
    if (log.size() < sizeof(record)) break;
    std::memcpy(&record, log.data(), sizeof(record));
    const std::string_view body = log.substr(0, sizeof(record) + record.problem_bytes);
    if (!log.substr(body.size()).starts_with(BytesOf(Hash(body)))) continue;
    entries.push_back(
        {record.location,
         record.stamp,
         {record.frames, record.width, record.height, record.image != 0, record.hdr != 0,
          record.fps, record.duration},
         record.frames > 0 ? absl::OkStatus() : Damaged(body.substr(sizeof(record)))});
    log.remove_prefix(body.size() + sizeof(uint64_t));
    damaged_bytes -= kFixedBytes + record.problem_bytes;
  }
  return entries;
}

fs::path ProbeCache::PathOf(size_t log) const {
  return folder_ / absl::StrFormat("%03x%s", log, kExtension);
}

std::vector<ProbeCache::Entry> ProbeCache::Load(size_t log) const {
  const fs::path path = PathOf(log);
  const absl::StatusOr<FileDescriptor> file = OpenUnconfined(path, O_RDONLY);
  struct stat facts{};
  if (!file.ok() || fstat(file->number(), &facts) != 0) return {};
  futimens(file->number(), nullptr);  // For Trim.
  size_t wasted_bytes = 0;
  std::vector<Entry> entries = Decode(file->ReadAt(0, facts.st_size).value_or(""), wasted_bytes);

  // A location's newest record holds.
  std::ranges::reverse(entries);
  std::ranges::stable_sort(entries, {}, &Entry::location);
  const auto outdated = std::ranges::unique(entries, {}, &Entry::location);
  wasted_bytes += outdated.size() * kFixedBytes;
  entries.erase(outdated.begin(), outdated.end());
  if (wasted_bytes <= entries.size() * kFixedBytes) return entries;

  std::string compact;
  for (const Entry& entry : entries) compact += Encode(entry);
  const fs::path draft = absl::StrCat(path.string(), ".", getpid());
  if (!Append(draft, compact).ok() || rename(draft.c_str(), path.c_str()) != 0) {
    unlink(draft.c_str());
  }
  return entries;
}

void ProbeCache::Trim() const {
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> logs;
  int64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator it(folder_, error); !error && it != end(it); it.increment(error)) {
    // Other versions' logs and abandoned drafts count too, but nothing else that is in the folder.
    if (it->path().filename().native().find(".probes") != 3) continue;
    std::error_code gone;
    const auto bytes = static_cast<int64_t>(it->file_size(gone));
    if (gone) continue;
    logs.emplace_back(it->last_write_time(gone), bytes, it->path());
    total += bytes;
  }
  std::ranges::sort(logs);
  for (const auto& [time, bytes, path] : logs) {
    if (total > max_bytes_ && fs::remove(path, error)) total -= bytes;
  }
}

}  // namespace vtrain::dataset
