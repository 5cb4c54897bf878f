#include <archive.h>
#include <archive_entry.h>

#include "common/file_descriptor.h"
#include "tests/worker/dataset/sources/sources_fixture.h"

namespace vtrain::dataset {
namespace {

using Members = std::vector<std::pair<std::string, std::string>>;

// A member whose contents are "->NAME" is a hard link.
std::string Tar(const Members& members, int format = ARCHIVE_FORMAT_TAR_GNUTAR,
                int filter = ARCHIVE_FILTER_NONE) {
  std::string bytes(1 << 20, '\0');
  size_t size = 0;
  archive* tar = archive_write_new();
  archive_write_set_format(tar, format);
  archive_write_add_filter(tar, filter);
  archive_write_open_memory(tar, bytes.data(), bytes.size(), &size);
  for (const auto& [name, contents] : members) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, std::ssize(contents));
    if (contents.starts_with("->")) archive_entry_set_hardlink(entry, &contents[2]);
    archive_write_header(tar, entry);
    archive_write_data(tar, contents.data(), contents.size());
    archive_entry_free(entry);
  }
  archive_write_free(tar);
  return bytes.substr(0, size);
}

std::string BytesAt(const media::Location& location) {
  CHECK(location.kind == media::Location::Kind::kByteRange);
  return Must(ReadFile(location.path)).substr(location.offset, location.size);
}

TEST_F(SourcesTest, AShardsTracksAreNoSamplesOfTheirOwn) {
  EXPECT_THAT(
      Must(ListFile(
          "0.tar",
          Tar({{"a.mask.mp4", "M"}, {"a.mp4", "V"}, {"a.pose.mp4", "P"}, {"a.txt", "one"}}))),
      ElementsAre("0.tar/a.mp4 [one]"));
  EXPECT_EQ(BytesAt(locations_.front()), "V");
}

TEST_F(SourcesTest, ReadsWebDatasetShards) {
  const std::string large(100'001, 'v');
  const std::string long_name = "v1.0/" + std::string(200, 'x') + "é";
  for (const int format : {ARCHIVE_FORMAT_TAR_GNUTAR, ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE}) {
    Write("0.tar", Tar({{"./b.txt", "a cat\r\n"},
                        {"./a.mp4", large},
                        {"./._a.mp4", "junk"},
                        {"./a.json", R"({"caption": "a dog", "fps": 24})"},
                        {"./b.rgb.mp4", "second"},
                        {"./b.json", R"({"caption": "other"})"},
                        {long_name + ".png", "third"},
                        {long_name + ".caption.txt", "a bird"}},
                       format));
    Write("0.parquet", "what the downloader logged");
    EXPECT_THAT(Must(List()),
                ElementsAre("0.tar/a.mp4 [a dog] fps=24", "0.tar/b.rgb.mp4 [a cat] caption=other",
                            "0.tar/" + long_name + ".png [a bird]"));
    EXPECT_EQ(BytesAt(locations_.at(0)), large);
    EXPECT_EQ(BytesAt(locations_.at(1)), "second");
    EXPECT_EQ(BytesAt(locations_.at(2)), "third");
  }
  source_.set_caption_column("caption");
  EXPECT_EQ(Must(List("0.tar"))[1], "0.tar/b.rgb.mp4 [other] txt=a cat");
  source_.set_caption_column("absent");
  EXPECT_TRUE(FailsWith(List("0.tar"), "caption_column has no effect"));
}

TEST_F(SourcesTest, DotsInNamesNeitherLoseClipsNorSwapCaptions) {
  const Members members = {{"take 2.0.mp4", "0"},
                           {"take 2.1.mp4", "1"},
                           {"take 2.1.txt", "one"},
                           {"take 2.0.txt", "zero"},
                           {"take 2.jpg", "poster"}};
  EXPECT_THAT(Must(ListFile("0.tar", Tar(members))),
              ElementsAre("0.tar/take 2.0.mp4 [zero]", "0.tar/take 2.1.mp4 [one]"));
  EXPECT_THAT(notes_,
              ElementsAre(HasSubstr("is not used: 0.tar/take 2.jpg"), HasSubstr("shares its key")));
}

TEST_F(SourcesTest, ABadMemberIsOneSamplesProblem) {
  EXPECT_THAT(
      Must(ListFile("0.tar", Tar({{"a.mp4", "a"}, {"a.json", "{\n,"}, {"b.mp4", "->a.mp4"}}))),
      ElementsAre(HasSubstr("!0.tar/a.json:2: not valid JSON"),
                  HasSubstr("!it is stored as a link")));
}

TEST_F(SourcesTest, RefusesATarThatCannotBeReadInPlace) {
  const Members members = {{"a.mp4", std::string(5000, 'a')}};
  const std::string gzipped = Tar(members, ARCHIVE_FORMAT_TAR_GNUTAR, ARCHIVE_FILTER_GZIP);
  EXPECT_TRUE(FailsWith(ListFile("0.tar.gz", gzipped), "0.tar.gz: is compressed"));
  EXPECT_TRUE(FailsWith(List(), "0.tar.gz: is compressed"));
  Write("a.mp4");
  EXPECT_THAT(Must(List()), ElementsAre("a.mp4"));
  EXPECT_THAT(notes_, ElementsAre("compressed, so not read: 0.tar.gz"));
  EXPECT_TRUE(FailsWith(ListFile("0.tar", gzipped), "0.tar: is compressed"));
  EXPECT_TRUE(FailsWith(ListFile("0.tar", Tar(members).substr(0, 3000)), "is cut short in a.mp4"));
  EXPECT_TRUE(FailsWith(ListFile("0.tar", "<html>"), "cannot be read as a tar"));
}

TEST_F(SourcesTest, CaptionsJsonMayNameMembersOfTars) {
  Write("0.tar", Tar({{"a.mp4", "inside"}}));
  Write("captions.json", R"({"a.mp4": ["x"], "b.mp4": ["y"]})");
  EXPECT_THAT(Must(List()), ElementsAre("0.tar/a.mp4 [x]", "b.mp4 [y]"));
  EXPECT_EQ(BytesAt(locations_[0]), "inside");
  Write("1.tar", Tar({{"a.mp4", "again"}}));
  EXPECT_TRUE(FailsWith(List(), "a.mp4 is in both"));
}

}  // namespace
}  // namespace vtrain::dataset
