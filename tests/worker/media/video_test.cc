#include <algorithm>
#include <cstdlib>

#include <gtest/gtest.h>

#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "common/status.h"
#include "tests/support/ffmpeg_command.h"
#include "tests/support/temporary_folder.h"
#include "worker/media/video_reader.h"
#include "worker/media/video_writer.h"

namespace vtrain::media {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Ffmpeg;
using test::MakeVideo;
using test::Must;

constexpr FrameSize kNative{48, 64};

absl::StatusOr<std::string> Read(const fs::path& path, int64_t first, int64_t end, FrameSize size) {
  VT_ASSIGN_OR_RETURN(const Timeline timeline, ScanVideo(path));
  std::vector<uint8_t> rgb((end - first) * size.bytes());
  VT_RETURN_IF_ERROR(ReadFrames(path, timeline, first, end, size, [&](int64_t frame) {
    return frame < first ? nullptr : &rgb[(frame - first) * size.bytes()];
  }));
  return std::string(rgb.begin(), rgb.end());
}

// All frames as the ffmpeg program shows them, scaled to `size` and then passed through `crop`.
std::string Oracle(const fs::path& path, const std::string& size = "64:48",
                   const std::string& crop = "null") {
  return Ffmpeg("-i % -fps_mode passthrough -vf scale=" + size +
                    ":flags=bicubic+accurate_rnd+full_chroma_int,format=rgb24," + crop +
                    " -f rawvideo -",
                {path});
}

double MeanDifference(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return 255;
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    sum += std::abs(static_cast<uint8_t>(a[i]) - static_cast<uint8_t>(b[i]));
  }
  return sum / static_cast<double>(a.size());
}

class VideoTest : public testing::Test {
 protected:
  fs::path Path(const std::string& name) const { return folder_.path() / name; }

  static void ExpectEveryClipMatchesFfmpeg(const fs::path& path) {
    const std::string all = Oracle(path);
    const auto frames = static_cast<int64_t>(all.size() / kNative.bytes());
    ASSERT_EQ(Must(ScanVideo(path)).frames, frames) << path;
    for (int64_t first = 0; first + 3 <= frames; ++first) {
      EXPECT_LT(MeanDifference(Must(Read(path, first, first + 3, kNative)),
                               all.substr(first * kNative.bytes(), 3 * kNative.bytes())),
                0.5)
          << path << " from frame " << first;
    }
  }

 private:
  test::TemporaryFolder folder_;
};

TEST_F(VideoTest, FindsEveryFrameInEveryContainer) {
  const std::pair<const char*, const char*> cases[] = {
      {"h264.mp4", "-c:v libx264 -g 7 -bf 3"},
      {"open-gop.mkv", "-c:v libx264 -g 7 -bf 3 -x264-params open-gop=1"},
      {"h264.ts", "-c:v libx264 -g 7"},
      {"mpeg2.mpg", "-c:v mpeg2video -g 7 -bf 2"},
      {"mpeg4.avi", "-c:v mpeg4 -g 7 -bf 2"},
      {"vp9.webm", "-c:v libvpx-vp9 -g 7 -deadline realtime"},
      {"variable-rate.mkv", "-vf setpts=N*N -fps_mode passthrough -g 7"},
      {"name: 100%d.mov", "-c:v mjpeg"},
  };
  for (const auto& [name, options] : cases) {
    ExpectEveryClipMatchesFfmpeg(MakeVideo(Path(name), 24, options));
  }
}

TEST_F(VideoTest, HonoursAnEditList) {
  Ffmpeg("-ss 0.2 -i % -c copy %", {MakeVideo(Path("whole.mp4"), 24, "-g 12"), Path("cut.mp4")});
  ExpectEveryClipMatchesFfmpeg(Path("cut.mp4"));
}

TEST_F(VideoTest, NumbersFramesFromTheFirstThatCanBeDecoded) {
  constexpr size_t kPacketBytes = 188;
  const std::string whole = Must(
      ReadFile(MakeVideo(Path("a.ts"), 40, "-c:v libx264 -g 7 -bf 3 -x264-params open-gop=1")));
  ASSERT_OK(FileSystem().WriteFile(Path("cut.ts"),
                                   whole.substr(whole.size() / kPacketBytes / 3 * kPacketBytes)));
  ExpectEveryClipMatchesFfmpeg(Path("cut.ts"));
}

TEST_F(VideoTest, HonoursColourMatrixRangeAndDepth) {
  for (const char* options :
       {"-vf scale=out_color_matrix=bt709 -colorspace bt709", "-color_range pc -pix_fmt yuvj420p",
        "-pix_fmt yuv444p10le -c:v ffv1", "-pix_fmt gray -c:v ffv1"}) {
    const fs::path path = MakeVideo(Path("colour.mkv"), 1, options);
    EXPECT_LT(MeanDifference(Must(Read(path, 0, 1, kNative)), Oracle(path)), 0.5) << options;
  }
}

TEST_F(VideoTest, CoversAndCropsAtTheCentre) {
  const fs::path square_pixels = MakeVideo(Path("a.mp4"), 1);
  EXPECT_LT(MeanDifference(Must(Read(square_pixels, 0, 1, {24, 16})),
                           Oracle(square_pixels, "32:24", "crop=16:24")),
            0.5);
  const fs::path wide_pixels = MakeVideo(Path("b.mp4"), 1, "-vf setsar=2");
  EXPECT_LT(MeanDifference(Must(Read(wide_pixels, 0, 1, {24, 24})),
                           Oracle(wide_pixels, "64:24", "crop=24:24")),
            0.5);
}

TEST_F(VideoTest, TurnsAndFlipsAsAPlayerDoes) {
  const fs::path plain = MakeVideo(Path("plain.mp4"), 1, "-pix_fmt yuv444p");
  for (const int degrees : {0, 90, 180, 270}) {
    for (const char* flip : {"", "-display_hflip"}) {
      Ffmpeg(absl::StrCat("-display_rotation ", degrees, " ", flip, " -i % -c copy %"),
             {plain, Path("turned.mp4")});
      const bool upright = degrees % 180 == 0;
      EXPECT_LT(MeanDifference(
                    Must(Read(Path("turned.mp4"), 0, 1, upright ? kNative : FrameSize{64, 48})),
                    Oracle(Path("turned.mp4"), upright ? "64:48" : "48:64")),
                0.5)
          << degrees << flip;
    }
  }
}

TEST_F(VideoTest, SaysWhatIsWrongWithAFile) {
  const fs::path good = MakeVideo(Path("good.ts"), 5);
  EXPECT_TRUE(FailsWith(Read(good, 3, 9, kNative), "it has only 5 frames"));
  ASSERT_OK(FileSystem().WriteFile(Path("text.mp4"), "not a video"));
  EXPECT_TRUE(FailsWith(ScanVideo(Path("text.mp4")), "cannot open it as a video"));
  Ffmpeg("-f lavfi -i sine=d=0.1 %", {Path("sound.mp4")});
  EXPECT_TRUE(FailsWith(ScanVideo(Path("sound.mp4")), "cannot find a video stream"));
  ASSERT_OK(FileSystem().WriteFile(Path("list.mp4"), "ffconcat version 1.0\nfile good.ts\n"));
  EXPECT_TRUE(FailsWith(ScanVideo(Path("list.mp4")), "cannot open it as a video"));
}

TEST_F(VideoTest, NeverReturnsConcealedFrames) {
  std::string bytes = Must(ReadFile(MakeVideo(Path("a.mp4"), 20, "-movflags faststart -crf 5")));
  std::fill_n(bytes.begin() + std::ssize(bytes) / 2, 600, 'x');
  ASSERT_OK(FileSystem().WriteFile(Path("a.mp4"), bytes));
  EXPECT_TRUE(absl::IsDataLoss(Read(Path("a.mp4"), 0, 20, kNative).status()));
}

TEST_F(VideoTest, WritesWhatFfmpegReadsBack) {
  const std::string frames = Oracle(MakeVideo(Path("source.mp4"), 5, "-vf gblur=3"));
  const std::vector<uint8_t> rgb(frames.begin(), frames.end());
  ASSERT_OK(WriteMp4(Path("out.mp4"), rgb.data(), 5, kNative, 12));
  EXPECT_LT(MeanDifference(Oracle(Path("out.mp4")), frames), 3);
  EXPECT_EQ(Must(ScanVideo(Path("out.mp4"))).fps, 12);
  ASSERT_OK(FileSystem().WriteFile(Path("out.png"), Must(EncodePng(rgb.data(), kNative))));
  EXPECT_EQ(Oracle(Path("out.png")), frames.substr(0, kNative.bytes()));
}

}  // namespace
}  // namespace vtrain::media
