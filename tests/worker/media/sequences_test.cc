// Frames that are no video: strips, rows of a TSV file, and what is made of a frame's annotations.
#include <absl/strings/escaping.h>

#include "common/file_descriptor.h"
#include "tests/worker/media/media_fixture.h"
#include "worker/media/video_writer.h"

namespace vtrain::media {
namespace {

using Kind = Location::Kind;

class Sequences : public MediaFixture {
 protected:
  absl::StatusOr<std::string> Decode(const Location& location, const Window& window) {
    return Pixels(reader_, location, window);
  }

  // A folder with one black frame.
  Location Annotated(Kind kind, const std::string& annotation, std::string_view bytes) {
    fs::create_directories(Path("video/" + annotation).parent_path());
    Write("video/0.png", Must(EncodePng(std::vector<uint8_t>(kSize.bytes()).data(), kSize)));
    Write("video/" + annotation, bytes);
    return {.kind = kind, .path = Path("video")};
  }

  static constexpr FrameSize kSize{128, 96};
  MediaReader reader_ = NewReader();
};

TEST_F(Sequences, ASkeletonIsDrawnAsDiscoDrawsIt) {
  const fs::path recorded = VT_RECORDED;
  const Location location = Annotated(Kind::kSkeletons, "openpose_json/0.png.json",
                                      Must(ReadFile(recorded / "skeleton.json")));
  EXPECT_LT(MeanDifference(Must(Decode(location, {.size = kSize})),
                           Oracle(recorded / "skeleton.png", "null")),
            0.05);

  Write("video/openpose_json/0.png.json", "[]");
  reader_ = NewReader();
  EXPECT_EQ(Must(Decode(location, {.size = kSize})), std::string(kSize.bytes(), '\0'));
  Write("video/openpose_json/0.png.json", R"([{"keypoints": [[1, 2, 1]]}])");
  EXPECT_TRUE(FailsWith(Decode(location, {.size = kSize}), "does not have 17 keypoints"));
}

TEST_F(Sequences, AMaskIsWhiteWhereItsJpegIsNotOfTheBackground) {
  const std::string box = ":size=96x128,format=rgb24,drawbox=x=21:y=30:w=40:h=51:t=fill:color=";
  Ffmpeg("-f lavfi -i color=0x440053" + box + "0xfde724 -frames:v 1 -q:v 4 %",
         {Path("labels.jpg")});
  const std::string expected = Ffmpeg(
      "-f lavfi -i color=black" + box + "white -frames:v 1 -pix_fmt rgb24 -f rawvideo -", {});
  const Location location = Annotated(Kind::kLabelledMasks, "groundsam/0.png.mask.jpg",
                                      Must(ReadFile(Path("labels.jpg"))));
  EXPECT_LT(MeanDifference(Must(Decode(location, {.size = kSize})), expected), 1);
}

TEST_F(Sequences, AStripsFramesAreItsEqualParts) {
  Ffmpeg(absl::StrCat(kTestPicture, " -vf format=rgb24,tile=3x1 -frames:v 1 %"),
         {Path("strip.png")});
  Location strip{.kind = Kind::kStrip, .path = Path("strip.png"), .size = 3};
  EXPECT_EQ(Must(Decode(strip, {.first_frame = 1, .frames = 2, .size = kNative})),
            Oracle(strip.path, "crop=64:48:64:0") + Oracle(strip.path, "crop=64:48:128:0"));
  for (const auto& [prompts, message] :
       {std::pair(1, "too few prompts"), {6, "too many prompts"}, {500, "does not divide"}}) {
    strip.size = prompts;
    EXPECT_TRUE(FailsWith(reader_.Probe(strip), message));
  }
}

TEST_F(Sequences, RowsOfATableAreFramesAndABadOneIsNamed) {
  Ffmpeg(absl::StrCat(kTestPicture, " -frames:v 1 %"), {Path("frame.png")});
  const std::string row =
      absl::StrCat("key\t", absl::Base64Escape(Must(ReadFile(Path("frame.png")))), "\tTrue\r\n");
  const Location rows{.kind = Kind::kEncodedRows,
                      .path = Write("rows.tsv", "other\tx\n" + row + row + "key\t!!\n"),
                      .offset = 8,
                      .size = 3};
  const std::string frame = Oracle(Path("frame.png"), "null");
  EXPECT_EQ(Must(Decode(rows, {.frames = 2, .size = kNative})), frame + frame);
  EXPECT_TRUE(FailsWith(Decode(rows, {.first_frame = 2, .size = kNative}), "base64"));
}

TEST_F(Sequences, AZoomShowsPartOfTheCrop) {
  Ffmpeg(absl::StrCat(kTestPicture, " -frames:v 1 %"), {Path("frame.png")});
  EXPECT_EQ(
      Must(Read(Path("frame.png"), {.size = {24, 32}, .crop_x = 1, .crop_y = 0, .zoom = 0.5})),
      Oracle(Path("frame.png"), "crop=32:24:32:0"));
}

}  // namespace
}  // namespace vtrain::media
