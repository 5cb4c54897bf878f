#include <sys/stat.h>

#include <absl/cleanup/cleanup.h>

#include "common/path_roots.h"
#include "tests/worker/dataset/sources/sources_fixture.h"

namespace vtrain::dataset {
namespace {

namespace fs = std::filesystem;
using Kind = media::Location::Kind;

TEST_F(SourcesTest, WalksATreeInOrderPastWhatIsNotData) {
  for (const char* name : {"b.MOV", "a/deep/my_clip_01.mp4", "a/z.png", "caf\xe9.mp4", "._b.mp4",
                           ".cache/c.mp4", "run/attempts/.lock", "run/s.mp4", "README.md"}) {
    Write(name);
  }
  fs::create_directory_symlink(Path(""), Path("a/loop"));
  EXPECT_THAT(Must(List()),
              ElementsAre("a/deep/my_clip_01.mp4", "a/z.png", "b.MOV", "caf\\xe9.mp4"));
  EXPECT_EQ(locations_[3], media::Location{.path = Path("caf\xe9.mp4")});
  EXPECT_THAT(notes_, IsEmpty());
}

TEST_F(SourcesTest, SaysWhyThereIsNothing) {
  EXPECT_TRUE(FailsWith(List("none"), Path("none") + " does not exist"));
  Write("d/train.csv", "path\n/a.mp4\n");
  EXPECT_TRUE(FailsWith(List("d"), Path("d") + " holds no videos"));
  EXPECT_TRUE(FailsWith(List("d"), "give its path: train.csv"));
  EXPECT_TRUE(FailsWith(ListFile("a.xlsx", "PK"), "save it as CSV"));
  EXPECT_TRUE(FailsWith(ListFile("a.parquet", "version https://git-lfs.github.com/spec/v1\n"),
                        "a.parquet: is a Git LFS pointer"));
}

TEST_F(SourcesTest, ReadsSidecarCaptions) {
  for (const char* name : {"a.mov", "a.mp4", "b.mp4", "c.1.png", "d.mp4", "e.mp4", "video.mp4"})
    Write(name);
  Write("a.txt", "a cat\x92s toy\r\n");
  Write("c.1.png.txt", "\xef\xbb\xbftwo\r\nlines");
  Write("d.txt", "é\n\xe9");
  ASSERT_EQ(mkfifo(Path("e.txt").c_str(), 0600), 0);
  Write("video.txt", "not a list");
  EXPECT_THAT(Must(List()),
              ElementsAre("a.mov [a cat’s toy]", "a.mp4 [a cat’s toy]", "b.mp4",
                          "c.1.png [two\nlines]", "d.mp4", "e.mp4", "video.mp4 [not a list]"));
  EXPECT_THAT(notes_, testing::UnorderedElementsAre(
                          HasSubstr("read as Windows-1252"),
                          "shares its caption file with another sample: a.mp4",
                          HasSubstr("d.txt:2: the file mixes UTF-8"),
                          HasSubstr("no caption, though others have one: b.mp4")));
  EXPECT_THAT(Must(List("a.mp4")), ElementsAre("a.mp4 [a cat’s toy]"));
}

TEST_F(SourcesTest, PairsTwoListsByLine) {
  Write("videos.txt", "v\\a.mp4\r\n\r\n\"b c.mp4\"\r\n");
  Write("prompt.txt", "a cat, asleep\na dog\n\n\n");
  EXPECT_THAT(Must(List()), ElementsAre("v/a.mp4 [a cat, asleep]", "b c.mp4 [a dog]"));
  EXPECT_EQ(locations_[0].path, Path("v/a.mp4"));
  EXPECT_TRUE(FailsWith(List("prompt.txt"), "is a list of captions"));

  Write("videos.txt", "a.mp4\nb.mp4\n");
  Write("prompt.txt", "\na dog\n");
  EXPECT_THAT(Must(List("videos.txt")), ElementsAre("a.mp4", "b.mp4 [a dog]"));
  Write("prompt.txt", "a cat\nasleep\na dog\n");
  EXPECT_TRUE(FailsWith(List(), "has 2 paths, but " + Path("prompt.txt") + " has 3 captions"));
  Write("captions.txt");
  EXPECT_TRUE(FailsWith(List(), "either prompt.txt or captions.txt"));
  EXPECT_THAT(Must(ListFile("train.txt", "a.mp4")), ElementsAre("a.mp4"));
}

TEST_F(SourcesTest, FindsManifestsByTheirUsualNamesAtAnyDepth) {
  Write("fast/videos2caption.json", R"([{"path": "videos/a.mp4", "cap": ["x"]}])");
  Write("hf/test/metadata.jsonl", R"({"file_name": "a.mp4", "text": "y"})");
  Write("hf/train/metadata.csv", "file_name,text\nsub/a.mp4,z\n");
  Write("hf/train/unlisted.mp4");
  Write("pipe/captions.json", R"({"a.mp4": ["one", "two"]})");
  EXPECT_THAT(Must(List()), ElementsAre("fast/videos/a.mp4 [x]", "hf/test/a.mp4 [y]",
                                        "hf/train/sub/a.mp4 [z]", "pipe/a.mp4 [one] [two]"));
  EXPECT_EQ(locations_[2].path, Path("hf/train/sub/a.mp4"));

  Write("hf/train/metadata.json");
  EXPECT_TRUE(FailsWith(List(), "either metadata.csv or metadata.json"));
  fs::remove(Path("hf/train/metadata.json"));
  Write("camera/metadata.json", R"({"lens": 35})");
  EXPECT_TRUE(FailsWith(List(), "lens; if it is not a manifest, set layout: tree"));
  source_.set_layout(v1::LAYOUT_TREE);
  EXPECT_THAT(Must(List()), ElementsAre("hf/train/unlisted.mp4"));
}

TEST_F(SourcesTest, ReadsFoldersOfFrames) {
  for (const char* name : {"a/1.jpg", "a/2.jpg", "b/c.d/1.jpg"}) Write(name);
  Write("a.txt", "walking");
  EXPECT_EQ(Must(List()).size(), 3);
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("set layout: frames")));

  source_.set_frames_fps(12);
  const media::Location frames{.kind = Kind::kFrameFolder, .path = Path("a"), .frames_fps = 12};
  EXPECT_THAT(Must(ListFile("m.jsonl", R"({"video_path": "a/"} {"video_path": "no_extension"})")),
              ElementsAre("a", "no_extension"));
  EXPECT_THAT(locations_, ElementsAre(frames, media::Location{.path = Path("no_extension")}));

  source_.set_layout(v1::LAYOUT_FRAMES);
  EXPECT_THAT(Must(List()), ElementsAre("a [walking]", "b/c.d"));
  EXPECT_EQ(locations_[0], frames);
  EXPECT_THAT(Must(List("a")), ElementsAre("a [walking]"));
}

TEST_F(SourcesTest, RefusesAKeyThatWouldHaveNoEffect) {
  Write("tree/a.mp4");
  Write("m.csv", "path\n/elsewhere/a.mp4\n");
  const auto refuses = [&](const std::string& name, const std::string& key) {
    const testing::AssertionResult refused = FailsWith(List(name), key + " has no effect");
    source_.Clear();
    return refused;
  };
  source_.set_caption_column("text");
  EXPECT_TRUE(refuses("tree", "caption_column"));
  source_.set_media_column("path");
  EXPECT_TRUE(refuses("tree", "media_column"));
  source_.set_layout(v1::LAYOUT_FRAMES);
  EXPECT_TRUE(refuses("tree", "layout"));
  source_.set_layout(v1::LAYOUT_TREE);
  EXPECT_TRUE(refuses("m.csv", "layout"));
  for (const char* name : {"tree", "m.csv"}) {
    source_.set_base(Path("tree"));
    EXPECT_TRUE(refuses(name, "base"));
    source_.set_frames_fps(30);
    EXPECT_TRUE(refuses(name, "frames_fps"));
  }
}

TEST_F(SourcesTest, ReadsNothingOutsideTheAllowedFolders) {
  Write("secret/m.csv", "path\na.mp4\n");
  Write("open/tree/a.mp4");
  fs::create_symlink(Path("secret/m.csv"), Path("open/tree/a.txt"));
  ConfineProcess({.read_only = {fs::canonical(Path("open"))}});
  const absl::Cleanup release = [] { ConfineProcess({}); };
  EXPECT_THAT(Must(List("open")), ElementsAre("tree/a.mp4"));
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("a.txt leads outside")));
  fs::create_symlink(Path("secret/m.csv"), Path("open/metadata.csv"));
  EXPECT_TRUE(FailsWith(List("open"), "metadata.csv leads outside"));
}

}  // namespace
}  // namespace vtrain::dataset
