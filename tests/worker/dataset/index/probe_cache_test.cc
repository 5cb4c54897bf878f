#include "worker/dataset/index/probe_cache.h"

#include <fstream>
#include <thread>

#include <gmock/gmock.h>

#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "common/status.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"

namespace vtrain::dataset {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Must;

media::Location File(int number, int folder = 0) {
  return {.path = absl::StrCat("/data/", folder, "/", number, ".mp4")};
}

media::Info Frames(int frames) { return {frames, 64, 48, false, true, 12.5, {2 * frames, 25}}; }

class ProbeCacheTest : public testing::Test {
 protected:
  void Fill(int begin, int end, uint64_t stamp = 1) const {
    ProbeCache cache(path_);
    for (int i = begin; i < end; ++i) cache.Remember(File(i), stamp, Frames(i + 1));
  }

  // How many of the files a new process finds. None may be wrong.
  int Hits(int files, uint64_t stamp = 1) const {
    ProbeCache cache(path_);
    int hits = 0;
    for (int i = 0; i < files; ++i) {
      const auto found = cache.Find(File(i), stamp);
      if (!found) continue;
      EXPECT_EQ(Must(*found).frames, i + 1);
      ++hits;
    }
    return hits;
  }

  fs::path OnlyLog() const {
    const std::vector<fs::path> logs = Must(ListFolder(path_));
    CHECK_EQ(logs.size(), 1U);
    return logs.front();
  }

  test::TemporaryFolder folder_;
  fs::path path_ = folder_.path() / "cache";
};

TEST_F(ProbeCacheTest, AnswersOnlyForTheSameLocationAndStamp) {
  ProbeCache writer(path_);
  writer.Remember(File(0), 7, Frames(50));
  // The writer is still open, as one that was killed would have been.
  ProbeCache reader(path_);
  for (ProbeCache* cache : {&writer, &reader}) {
    const media::Info info = Must(cache->Find(File(0), 7).value());
    EXPECT_EQ(std::tuple(info.frames, info.width, info.height, info.image, info.hdr, info.fps),
              std::tuple(50, 64, 48, false, true, 12.5));
    EXPECT_EQ(info.duration, (Rational{100, 25}));
    EXPECT_FALSE(cache->Find(File(0), 8));
    EXPECT_FALSE(cache->Find(File(1), 7));
    EXPECT_FALSE(cache->Find({.path = File(0).path, .offset = 512}, 7));
    EXPECT_FALSE(cache->Find({.path = File(0).path, .frames_fps = 30}, 7));
  }
}

TEST_F(ProbeCacheTest, RemembersDamagedFilesButNoPassingTrouble) {
  ProbeCache writer(path_);
  writer.Remember(File(0), 1, Damaged("it is truncated"));
  writer.Remember(File(1), 1, absl::AbortedError("it hung"));
  writer.Remember(File(2), 1, absl::PermissionDeniedError("no"));
  writer.Remember(File(3), 1, absl::CancelledError("stopped"));
  writer.Remember(File(4), 1, Damaged("cannot read it: Input/output error"));
  ProbeCache reader(path_);
  EXPECT_EQ(reader.Find(File(0), 1).value().status(), Damaged("it is truncated"));
  for (const int file : {1, 2, 3, 4}) EXPECT_FALSE(reader.Find(File(file), 1));
}

TEST_F(ProbeCacheTest, DamageCostsOnlyTheRecordsThatItTouches) {
  Fill(0, 3);
  const std::string whole = Must(ReadFile(OnlyLog()));
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] ^= 0x10;
    std::ofstream(OnlyLog()) << flipped;
    ASSERT_EQ(Hits(3), 2) << i;
  }
  std::ofstream(OnlyLog()) << whole.substr(0, whole.size() - 5);
  Fill(3, 6);
  EXPECT_EQ(Hits(6), 5);
}

TEST_F(ProbeCacheTest, WritersAtTheSameTimeLoseNothing) {
  std::vector<std::jthread> writers(4);
  for (int i = 0; i < 4; ++i)
    writers[i] = std::jthread([=, this] { Fill(200 * i, 200 * i + 200); });
  writers.clear();
  EXPECT_EQ(Hits(800), 800);
}

TEST_F(ProbeCacheTest, FilesThatKeepChangingDoNotSwellIt) {
  Fill(0, 10, 0);
  const uintmax_t first_size = fs::file_size(OnlyLog());
  for (int stamp = 1; stamp < 20; ++stamp) {
    Fill(0, 10, stamp);
    ASSERT_EQ(Hits(10, stamp), 10);
    ASSERT_LE(fs::file_size(OnlyLog()), 2 * first_size);
  }
}

TEST_F(ProbeCacheTest, OverItsLimitItDeletesOnlyItsOwnLeastUsedLogs) {
  ProbeCache(path_).Remember(File(0, 0), 1, Frames(1));
  const auto log_bytes = static_cast<int64_t>(fs::file_size(OnlyLog()));
  ProbeCache(path_).Remember(File(0, 1), 1, Frames(1));
  std::ofstream(path_ / "notes.txt") << std::string(1000, 'x');
  for (const fs::path& file : Must(ListFolder(path_))) {
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  EXPECT_TRUE(ProbeCache(path_).Find(File(0, 0), 1));
  ProbeCache(path_, 2 * log_bytes).Remember(File(0, 2), 1, Frames(1));
  ProbeCache cache(path_);
  EXPECT_TRUE(cache.Find(File(0, 0), 1));
  EXPECT_FALSE(cache.Find(File(0, 1), 1));
  EXPECT_TRUE(cache.Find(File(0, 2), 1));
  EXPECT_TRUE(Exists(path_ / "notes.txt"));
}

TEST_F(ProbeCacheTest, SaysWhyItCannotWrite) {
  std::ofstream(path_) << "a file";
  ProbeCache cache(path_);
  EXPECT_FALSE(cache.Find(File(0), 1));
  cache.Remember(File(0), 1, Frames(1));
  EXPECT_TRUE(FailsWith(cache.status(), "cannot create " + path_.string()));
}

}  // namespace
}  // namespace vtrain::dataset
