// What a frame looks like.
#include <array>

#include "tests/worker/media/media_fixture.h"
#include "worker/media/video_writer.h"

namespace vtrain::media {
namespace {

using namespace std::string_literals;

class PictureTest : public MediaFixture {
 protected:
  static FrameSize SizeOf(const fs::path& path) {
    const Info info = Must(Probe(path));
    return {info.height, info.width};
  }

  static void ExpectLooksAsInFfmpeg(const fs::path& path, FrameSize size, double tolerance = 1) {
    SCOPED_TRACE(path.filename());
    EXPECT_EQ(SizeOf(path).width, size.width);
    EXPECT_EQ(SizeOf(path).height, size.height);
    EXPECT_LT(MeanDifference(Must(Read(path, {.size = size})),
                             Oracle(path, Scale(absl::StrCat(size.width, ":", size.height)))),
              tolerance);
  }

  static void ExpectColour(const fs::path& path, std::array<int, 3> colour) {
    const std::string rgb = Must(Read(path, {.size = {9, 11}}));
    for (size_t i = 0; i < rgb.size(); ++i) {
      ASSERT_NEAR(static_cast<uint8_t>(rgb[i]), colour[i % 3], 3) << path.filename();
    }
  }
};

TEST_F(PictureTest, HonoursColourMatrixRangeAndDepth) {
  Outputs cases;
  for (const char* matrix : {"bt709", "smpte170m", "bt2020"}) {
    for (const char* range : {"tv", "pc"}) {
      for (const char* format : {"yuv420p", "yuv422p10le"}) {
        cases.emplace_back(absl::StrCat(matrix, range, format, ".mp4"),
                           absl::StrCat("-vf scale=out_color_matrix=", matrix, ":out_range=", range,
                                        ",format=", format));
      }
    }
  }
  const std::string untag = ",format=yuv420p,setparams=colorspace=unknown:range=unknown";
  cases.emplace_back("untagged-sd.mp4", "-vf scale=640:480:out_color_matrix=bt601" + untag);
  cases.emplace_back("untagged-hd.mp4", "-vf scale=1280:536:out_color_matrix=bt709" + untag);
  cases.emplace_back("packed.avi", "-c:v rawvideo -pix_fmt yuyv422");
  cases.emplace_back("rgb.mkv", "-c:v libx264rgb");
  MakeAll("-f lavfi -i color=0x28B4DC:size=64x48,format=rgb24", cases, "-frames:v 1");
  for (const auto& [name, options] : cases) ExpectColour(Path(name), {0x28, 0xB4, 0xDC});
}

TEST_F(PictureTest, ReadsImagesAndUnusualPixels) {
  const Outputs cases{{"a.jpg", ""},
                      {"a.png", ""},
                      {"a.webp", ""},
                      {"a.bmp", ""},
                      {"a.tiff", ""},
                      {"a.gif", ""},
                      {"a.avif", "-cpu-used 8"},
                      {"deep.png", "-pix_fmt rgb48be"},
                      {"palette.png", "-pix_fmt pal8"},
                      {"grey.png", "-pix_fmt gray"},
                      {"grey.mkv", "-c:v ffv1 -pix_fmt gray"},
                      {"deep.mkv", "-c:v ffv1 -pix_fmt yuv444p16le"}};
  MakeAll(kTestPicture, cases, "-frames:v 1");
  for (const auto& [name, options] : cases) {
    ExpectLooksAsInFfmpeg(Path(name), kNative);
    const Info info = Must(Probe(Path(name)));
    EXPECT_EQ(info.frames, 1) << name;
    EXPECT_EQ(info.image, !name.ends_with(".mkv")) << name;
  }
  EXPECT_TRUE(Must(Read(Path("a.png"), {.fps = {16, 1}, .size = kNative})) ==
              Oracle(Path("a.png")));
  EXPECT_TRUE(FailsWith(Read(Path("a.png"), {.frames = 2, .size = kNative}), "only 1 frame"));
}

TEST_F(PictureTest, LaysTransparencyOverWhite) {
  const Outputs cases{{"a.png", ""},
                      {"a.webp", "-lossless 1"},
                      {"a.webm", "-c:v libvpx-vp9 -pix_fmt yuva420p"},
                      {"a.mov", "-c:v prores_ks -pix_fmt yuva444p10le"}};
  MakeAll("-f lavfi -i color=0xC8000080:size=64x48,format=rgba", cases, "-frames:v 1");
  for (const auto& [name, options] : cases) ExpectColour(Path(name), {227, 127, 127});
}

TEST_F(PictureTest, FlagsHighDynamicRange) {
  MakeAll(kTestPicture,
          {{"pq.mp4", "-vf setparams=color_trc=smpte2084"},
           {"hlg.mkv", "-vf setparams=color_trc=arib-std-b67"},
           {"sdr.mp4", ""}},
          "-frames:v 1 -pix_fmt yuv420p10le");
  EXPECT_TRUE(Must(Probe(Path("pq.mp4"))).hdr);
  EXPECT_TRUE(Must(Probe(Path("hlg.mkv"))).hdr);
  EXPECT_FALSE(Must(Probe(Path("sdr.mp4"))).hdr);
}

TEST_F(PictureTest, KeepsTheLastRowAndColumnOfAnOddSize) {
  const fs::path path = Path("odd.webm");
  Ffmpeg(
      "-f lavfi -i color=black:size=96x64,format=yuv444p,pad=97:65:0:0:white -frames:v 1 "
      "-c:v libvpx-vp9 -lossless 1 -pix_fmt yuv420p %",
      {path});
  ExpectLooksAsInFfmpeg(path, {65, 97}, 0.01);
}

TEST_F(PictureTest, CoversAndCropsWithoutAliasing) {
  const fs::path path = Path("a.mp4");
  Ffmpeg("-f lavfi -i testsrc2=size=320x180,noise=alls=60 -frames:v 1 -pix_fmt yuv444p %", {path});
  const std::pair<Window, std::string> cases[] = {
      {{.size = {45, 40}}, Scale("80:45") + ",format=rgb24,crop=40:45:20:0"},
      {{.size = {45, 40}, .crop_x = 1}, Scale("80:45") + ",format=rgb24,crop=40:45:40:0"},
      {{.size = {21, 160}, .crop_y = 0}, Scale("160:90") + ",format=rgb24,crop=160:21:0:0"},
      {{.size = {360, 99}, .crop_x = 0}, Scale("640:360") + ",format=rgb24,crop=99:360:0:0"}};
  for (const auto& [window, filters] : cases) {
    EXPECT_LT(MeanDifference(Must(Read(path, window)), Oracle(path, filters)), 0.5) << filters;
  }
}

TEST_F(PictureTest, WidensPixelsThatAreNotSquare) {
  ExpectLooksAsInFfmpeg(MakeVideo(Path("a.mp4"), 1, "-vf setsar=2 -pix_fmt yuv444p"), {48, 128});
  Ffmpeg("-display_rotation 90 -i % -c copy %", {Path("a.mp4"), Path("turned.mp4")});
  ExpectLooksAsInFfmpeg(Path("turned.mp4"), {128, 48});
}

TEST_F(PictureTest, TurnsAndFlipsBeforeItCrops) {
  const fs::path plain = MakeVideo(Path("plain.mp4"), 1, "-pix_fmt yuv444p");
  const fs::path turned = Path("turned.mp4");
  for (const int degrees : {0, 90, 180, 270}) {
    for (const char* flip : {"", "-display_hflip"}) {
      Ffmpeg(absl::StrCat("-display_rotation ", degrees, " ", flip, " -i % -c copy %"),
             {plain, turned});
      EXPECT_EQ(SizeOf(turned).width, degrees % 180 == 0 ? 64 : 48);
      EXPECT_LT(MeanDifference(Must(Read(turned, {.size = {48, 48}, .crop_x = 0, .crop_y = 0})),
                               Oracle(turned, Scale() + ",crop=48:48:0:0")),
                0.5)
          << degrees << flip;
    }
  }
}

TEST_F(PictureTest, TurnsAPhotographAsItsExifDataSays) {
  const std::string jpeg = Must(ReadFile(MakeVideo(Path("a.jpg"), 1, "-pix_fmt yuvj444p")));
  for (const char orientation : {2, 6, 7}) {
    const std::string exif = "\xFF\xE1\0\x22"s + "Exif\0\0MM\0*\0\0\0\x08"s +
                             "\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + orientation + "\0\0\0\0\0\0"s;
    ExpectLooksAsInFfmpeg(Write("turned.jpg", jpeg.substr(0, 2) + exif + jpeg.substr(2)),
                          orientation == 2 ? kNative : FrameSize{64, 48});
  }
  EXPECT_TRUE(Must(Probe(Write("with-preview.jpg", jpeg + jpeg))).image);
}

TEST_F(PictureTest, NeverTakesCoverArtForTheVideo) {
  MakeAll(kTestPicture, {{"cover.jpg", "-frames:v 1 -s 128x128"}, {"a.mp4", "-frames:v 5"}});
  Ffmpeg("-i % -i % -map 0 -map 1 -c copy -disposition:0 attached_pic %",
         {Path("cover.jpg"), Path("a.mp4"), Path("both.mp4")});
  EXPECT_EQ(Must(Probe(Path("both.mp4"))).frames, 5);
  Ffmpeg("-i % -f lavfi -i sine=d=0.1 -map 0 -map 1 -c:v copy -disposition:0 attached_pic %",
         {Path("cover.jpg"), Path("song.mp4")});
  EXPECT_TRUE(FailsWith(Probe(Path("song.mp4")), "no video stream"));
}

TEST_F(PictureTest, WritesWhatFfmpegReadsBack) {
  const std::string frames = Oracle(MakeVideo(Path("source.mp4"), 5, "-vf gblur=3"));
  const std::vector<uint8_t> rgb(frames.begin(), frames.end());
  ASSERT_OK(WriteMp4(Path("out.mp4"), rgb.data(), 5, kNative, 12));
  EXPECT_LT(MeanDifference(Oracle(Path("out.mp4")), frames), 3);
  EXPECT_EQ(Must(Probe(Path("out.mp4"))).fps, 12);
  EXPECT_EQ(Oracle(Write("out.png", Must(EncodePng(rgb.data(), kNative)))),
            frames.substr(0, kNative.bytes()));
}

}  // namespace
}  // namespace vtrain::media
