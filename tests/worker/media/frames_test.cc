// Which frames a window gets.
#include <algorithm>
#include <fstream>
#include <random>

#include "tests/worker/media/media_fixture.h"

namespace vtrain::media {
namespace {

class FramesTest : public MediaFixture {
 protected:
  static std::string Pick(const std::string& all, const std::vector<int>& frames) {
    std::string picked;
    for (const int frame : frames) picked += all.substr(frame * kNative.bytes(), kNative.bytes());
    return picked;
  }

  // Sequential decoding agrees with FFmpeg, and every seek, in any order, exactly with that.
  static void ExpectEveryClipIsRight(const fs::path& path, std::string_view chroma = "left") {
    ExpectEveryClipMatches(path, Oracle(path, Scale("64:48", chroma)));
  }

  static void ExpectEveryClipMatches(const fs::path& path, const std::string& oracle) {
    SCOPED_TRACE(path.filename());
    const int frames = static_cast<int>(oracle.size() / kNative.bytes());
    ASSERT_EQ(Must(Probe(path)).frames, frames);
    const std::string all = Must(Read(path, {.frames = frames, .size = kNative}));
    std::vector<int> firsts;
    for (int frame = 0; frame < frames; ++frame) {
      ASSERT_LT(MeanDifference(Pick(all, {frame}), Pick(oracle, {frame})), 1) << frame;
      firsts.push_back(frame);
    }
    std::ranges::shuffle(firsts, std::mt19937(1));
    MediaReader reader = NewReader();
    for (const int first : firsts) {
      const int stride = 1 + first % 3, count = std::min(3, (frames - 1 - first) / stride + 1);
      std::vector<int> wanted(count);
      for (int i = 0; i < count; ++i) wanted[i] = first + i * stride;
      const auto clip = Pixels(reader, {.path = path}, {first, count, stride, {}, kNative});
      ASSERT_OK(clip.status()) << first;
      ASSERT_TRUE(*clip == Pick(all, wanted)) << first;
    }
  }

  static int64_t BytesRead() {
    std::string name;
    int64_t bytes = 0;
    std::ifstream("/proc/self/io") >> name >> bytes;
    return bytes;
  }
};

TEST_F(FramesTest, FindsEveryFrameInEveryContainer) {
  const std::string open_gop = "-c:v libx264 -bf 3 -x264-params open-gop=1:b-adapt=0:scenecut=0";
  const std::string hevc = "-c:v libx265 -preset ultrafast -x265-params log-level=none";
  const Outputs cases{
      {"h264.mp4", "-c:v libx264 -bf 3"},
      {"fragments.mp4", "-c:v libx264 -movflags frag_keyframe+empty_moov"},
      {"indexed-fragments.mp4", "-c:v libx264 -movflags frag_keyframe+global_sidx+dash"},
      {"open-gop.mp4", open_gop},
      {"open-gop.mkv", open_gop},
      {"late-start.ts", open_gop + " -output_ts_offset 10"},
      {"no-timestamps.h264", open_gop},
      {"h264.avi", open_gop},
      {"h264.flv", "-c:v libx264"},
      {"intra-refresh.mp4", "-c:v libx264 -intra-refresh 1"},
      {"hevc.mp4", hevc + " -pix_fmt yuv420p10le"},
      {"layers.ts", hevc + ":temporal-layers=3"},
      {"mpeg2.mpg", "-c:v mpeg2video -bf 2"},
      {"mpeg2.ts", "-c:v mpeg2video -bf 2"},
      {"mpeg4.avi", "-c:v mpeg4 -bf 2"},
      {"variable-rate.mkv", "-vf setpts=N*N -fps_mode passthrough"},
  };
  MakeAll(kTestPicture, cases, "-frames:v 24 -g 7");
  for (const auto& [name, options] : cases) ExpectEveryClipIsRight(Path(name));
}

TEST_F(FramesTest, FindsEveryFrameOfOtherCodecs) {
  const Outputs cases{
      {"wmv2.wmv", ""},
      {"vp8.webm", "-c:v libvpx"},
      {"vp9.webm", "-c:v libvpx-vp9 -deadline realtime"},
      {"av1.mp4", "-c:v libaom-av1 -usage realtime -cpu-used 8"},
      {"name: 100%d.mov", "-c:v mjpeg"},
      {"animated.gif", ""},
      {"animated.apng", ""},
  };
  MakeAll(kTestPicture, cases, "-frames:v 24 -g 7");
  for (const auto& [name, options] : cases) ExpectEveryClipIsRight(Path(name), "center");
}

TEST_F(FramesTest, HonoursAnEditList) {
  Ffmpeg("-ss 0.2 -i % -c copy %", {MakeVideo(Path("whole.mp4"), 24, "-g 12"), Path("cut.mp4")});
  EXPECT_EQ(Must(Probe(Path("cut.mp4"))).duration, (Rational{19, 25}));
  ExpectEveryClipIsRight(Path("cut.mp4"));
}

TEST_F(FramesTest, OrdersFramesByDecodingWhereTimestampsAreInStoredOrder) {
  Ffmpeg("-i % -c copy -bsf:v setts=pts=N*512:dts=N*512 %",
         {MakeVideo(Path("a.mp4"), 24, "-g 7 -x264-params b-adapt=0"), Path("b.mp4")});
  const std::string oracle = Oracle(Path("a.mp4"), Scale("64:48", "left"));
  EXPECT_LT(MeanDifference(Must(Read(Path("b.mp4"), {.first_frame = 8, .size = kNative})),
                           Pick(oracle, {8})),
            1);
  ExpectEveryClipMatches(Path("b.mp4"), oracle);
}

TEST_F(FramesTest, NumbersFramesFromTheFirstThatCanBeDecoded) {
  constexpr size_t kPacketBytes = 188;
  const std::string whole = Must(
      ReadFile(MakeVideo(Path("a.ts"), 40, "-c:v libx264 -g 7 -bf 3 -x264-params open-gop=1")));
  ExpectEveryClipIsRight(
      Write("cut.ts", whole.substr(whole.size() / kPacketBytes / 3 * kPacketBytes)));
}

TEST_F(FramesTest, FollowsAStreamWhoseSizeChangesAndWhoseClockStartsAgain) {
  MakeAll(kTestPicture, {{"a.ts", ""}, {"b.ts", "-s 128x96"}}, "-frames:v 10 -c:v libx264 -g 7");
  const fs::path joined =
      Write("joined.ts", Must(ReadFile(Path("a.ts"))) + Must(ReadFile(Path("b.ts"))));
  const Info info = Must(Probe(joined));
  EXPECT_EQ(info.width, 64);
  EXPECT_EQ(info.duration, (Rational{4, 5}));
  const std::string scale = Scale("64:48", "left");
  ExpectEveryClipMatches(joined, Oracle(Path("a.ts"), scale) + Oracle(Path("b.ts"), scale));
}

TEST_F(FramesTest, ResamplesByExactTimesWhateverTheContainerRoundsThemTo) {
  const Outputs cases{{"a.mp4", ""}, {"a.mkv", ""}, {"a.flv", ""}, {"a.ts", ""}, {"a.h264", ""}};
  for (const Rational native : {Rational{24, 1}, Rational{60000, 1001}}) {
    MakeAll(absl::StrCat("-f lavfi -i testsrc2=size=64x48:rate=", native.numerator, "/",
                         native.denominator),
            cases, "-frames:v 50 -c:v libx264");
    for (const auto& [name, options] : cases) {
      const Info info = Must(Probe(Path(name)));
      EXPECT_DOUBLE_EQ(info.fps, native.value()) << name;
      EXPECT_EQ(FramesAt(info, native), 50) << name;
      const std::string all = Must(Read(Path(name), {.frames = 50, .size = kNative}));
      for (const Rational fps : {native, {16, 1}, {30000, 1001}, {60, 1}}) {
        std::vector<int> shown(FramesAt(info, fps));
        for (int k = 0; int& frame : shown) {
          frame = k++ * fps.denominator * native.numerator / (fps.numerator * native.denominator);
        }
        Window window{.frames = static_cast<int>(shown.size()), .fps = fps, .size = kNative};
        EXPECT_TRUE(Must(Read(Path(name), window)) == Pick(all, shown)) << name << fps.value();
        window.first_frame = 1;
        EXPECT_TRUE(FailsWith(Read(Path(name), window), "it has only"));
      }
    }
  }
}

TEST_F(FramesTest, ResamplesAVariableRateByTimestamp) {
  // Frames at 0, 1, 4, 9, 16 and 25 twenty-fifths of a second.
  const fs::path path = MakeVideo(Path("a.mp4"), 6, "-vf setpts=N*N -fps_mode passthrough -bf 0");
  const std::string all = Must(Read(path, {.frames = 6, .size = kNative}));
  EXPECT_TRUE(Must(Read(path, {0, 6, 1, {5, 1}, kNative})) == Pick(all, {0, 2, 3, 3, 4, 5}));
  EXPECT_TRUE(Must(Read(path, {1, 3, 4, {25, 1}, kNative})) == Pick(all, {1, 2, 3}));
}

TEST_F(FramesTest, ReadsLittleOfALongFile) {
  const Outputs cases{{"a.mp4", ""}, {"a.mkv", ""}, {"a.ts", ""}};
  MakeAll(absl::StrCat(kTestPicture, ",noise=alls=60:allf=t"), cases,
          "-frames:v 1000 -c:v libx264 -preset ultrafast -qp 1 -g 10");
  for (const auto& [name, options] : cases) {
    MediaReader reader = NewReader();
    const Location location{.path = Path(name)};
    // Only MP4 lists its frames. The others are gone through once.
    if (name != "a.mp4") ASSERT_OK(reader.Probe(location).status());
    const int64_t before = BytesRead();
    ASSERT_OK(
        Pixels(reader, location, {.first_frame = 905, .frames = 9, .size = kNative}).status());
    EXPECT_LT(BytesRead() - before, fs::file_size(Path(name)) / 8) << name;
  }
}

TEST_F(FramesTest, ReadsAFolderOfFramesInNaturalOrder) {
  fs::create_directory(Path("clip"));
  MakeVideo(Path("clip/f%d.png"), 12);
  fs::rename(Path("clip/f11.png"), Path("clip/F011.PNG"));
  Write("clip/._f1.png", "what a Mac leaves");
  Write("clip/caption.txt", "a test");
  const Location folder{Location::Kind::kFrameFolder, Path("clip"), 0, 0, "", 30};
  MediaReader reader = NewReader();
  const Info info = Must(reader.Probe(folder));
  EXPECT_EQ(std::tuple(info.frames, info.width, info.image, info.fps, info.duration),
            std::tuple(12, 64, false, 30, Rational{2, 5}));
  const std::string all = Oracle(MakeVideo(Path("a.apng"), 12));
  EXPECT_TRUE(Must(Pixels(reader, folder, {.frames = 12, .size = kNative})) == all);
  EXPECT_TRUE(Must(Pixels(reader, folder, {1, 3, 1, {10, 1}, kNative})) == Pick(all, {3, 6, 9}));
  EXPECT_TRUE(Must(Pixels(reader, folder, {0, 3, 1, {60, 1}, kNative})) == Pick(all, {0, 0, 1}));
  Write("clip/f2.png", "");
  EXPECT_TRUE(FailsWith(Pixels(reader, folder, {.frames = 3, .size = kNative}),
                        "f2.png: the file is empty"));
}

TEST_F(FramesTest, ReadsPartOfAnArchive) {
  const std::string video = Must(ReadFile(MakeVideo(Path("a.mp4"), 10)));
  Location member{Location::Kind::kByteRange, Write("a.tar", "before" + video + "after"), 6,
                  std::ssize(video)};
  const Window window{.first_frame = 5, .frames = 5, .size = kNative};
  MediaReader reader = NewReader();
  EXPECT_TRUE(Must(Pixels(reader, member, window)) == Must(Read(Path("a.mp4"), window)));
  member.size += 6;
  EXPECT_TRUE(FailsWith(reader.Probe(member), "truncated"));
}

TEST_F(FramesTest, KeepsFewFilesOpenAndNoticesAChangedOne) {
  const std::string video = Must(ReadFile(MakeVideo(Path("a.mp4"), 2)));
  const auto open_files = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const int64_t before = open_files();
  MediaReader reader = NewReader();
  for (int i = 0; i < 50; ++i)
    ASSERT_OK(reader.Probe({.path = Write(absl::StrCat(i), video)}).status());
  EXPECT_LE(open_files() - before, 32);
  fs::rename(MakeVideo(Path("b.mp4"), 3), Path("49"));
  EXPECT_EQ(Must(reader.Probe({.path = Path("49")})).frames, 3);
}

}  // namespace
}  // namespace vtrain::media
