#include <algorithm>
#include <random>

#include "tests/worker/media/media_fixture.h"

namespace vtrain::media {
namespace {

using BadFileTest = MediaFixture;

TEST_F(BadFileTest, SaysWhatAFileIsInstead) {
  Ffmpeg("-f lavfi -i sine=d=0.1 %", {Path("sound.mp4")});
  const std::pair<fs::path, const char*> cases[] = {
      {Path("sound.mp4"), "no video stream"},
      {Write("empty.mp4", ""), "the file is empty"},
      {Write("lfs.mp4", "version https://git-lfs.github.com/spec/v1\n"),
       "a Git LFS pointer, not the video"},
      {Write("page.mp4", "\n<!DOCTYPE html><title>404</title>"), "a web page"},
      {Write("text.mp4", "some words"), "not a video or an image"},
      {MakeVideo(Path("animated.webp"), 20), "an animated WebP"},
      {Path(""), "not a regular file"}};
  for (const auto& [path, problem] : cases) {
    EXPECT_TRUE(FailsWith(Probe(path), problem));
    EXPECT_TRUE(absl::IsDataLoss(Probe(path).status())) << problem;
  }
  EXPECT_TRUE(absl::IsNotFound(Probe(Path("absent.mp4")).status()));
}

TEST_F(BadFileTest, NoticesHalfADownload) {
  const Outputs cases{{"index-last.mp4", "-frames:v 50"},
                      {"index-first.mp4", "-frames:v 50 -movflags faststart"},
                      {"a.mkv", "-frames:v 50"},
                      {"a.avi", "-frames:v 50"},
                      {"a.webp", "-frames:v 1"},
                      {"a.jpg", "-frames:v 1"},
                      {"a.png", "-frames:v 1"}};
  MakeAll(kTestPicture, cases);
  for (const auto& [name, options] : cases) {
    const std::string whole = Must(ReadFile(Path(name)));
    EXPECT_TRUE(FailsWith(Probe(Write(name, whole.substr(0, whole.size() / 2))), "truncated"))
        << name;
  }
}

TEST_F(BadFileTest, NeverFollowsAPlaylist) {
  const std::string good = MakeVideo(Path("good.ts"), 5);
  for (const std::string& list :
       {"ffconcat version 1.0\nfile " + good + "\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n" + good + "\n#EXT-X-ENDLIST\n"}) {
    EXPECT_TRUE(FailsWith(Probe(Write("list.m3u8", list)), "not a video or an image"));
  }
}

TEST_F(BadFileTest, RefusesOnlyTheWindowsThatDamageTouches) {
  const fs::path path = MakeVideo(Path("a.mp4"), 30, "-movflags faststart -crf 5 -g 10");
  const Window first{.frames = 5, .size = kNative}, last{25, 5, 1, {}, kNative};
  const std::string head = Must(Read(path, first)), tail = Must(Read(path, last));
  std::string bytes = Must(ReadFile(path));
  std::fill_n(bytes.begin() + std::ssize(bytes) / 2, 600, 'x');
  const Location damaged{.path = Write("a.mp4", bytes)};
  MediaReader reader = NewReader();
  EXPECT_TRUE(absl::IsDataLoss(Pixels(reader, damaged, {.frames = 30, .size = kNative}).status()));
  EXPECT_TRUE(Must(Pixels(reader, damaged, last)) == tail);
  EXPECT_TRUE(Must(Pixels(reader, damaged, first)) == head);
}

TEST_F(BadFileTest, RandomDamageGivesPixelsOrDataLoss) {
  const Outputs cases{{"a.mp4", ""}, {"a.mkv", ""}, {"a.ts", ""}, {"a.avi", ""}, {"a.gif", ""}};
  MakeAll(kTestPicture, cases, "-frames:v 12 -g 5");
  std::mt19937 random(1);
  for (const auto& [name, options] : cases) {
    const std::string whole = Must(ReadFile(Path(name)));
    for (int round = 0; round < 25; ++round) {
      std::string bytes = whole;
      for (int i = 0; i < 8; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
      const fs::path path = Write("damaged", bytes);
      for (const absl::Status& status :
           {Probe(path).status(), Read(path, {4, 3, 1, {16, 1}, {16, 16}}).status()}) {
        EXPECT_TRUE(status.ok() || absl::IsDataLoss(status)) << name << round << status;
      }
    }
  }
}

}  // namespace
}  // namespace vtrain::media
