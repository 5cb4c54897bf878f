#include "worker/dataset/catalog.h"

#include <algorithm>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "common/file_descriptor.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"

namespace vtrain::dataset {
namespace {

using test::FailsWith;
using test::Must;
using testing::ElementsAre;
using Kind = media::Location::Kind;

class CatalogTest : public testing::Test {
 protected:
  std::string Text(const Catalog& catalog) {
    CHECK_OK(catalog.Write(*Must(FileSystem().Open(path_, FileSystem::Mode::kReplace))));
    return Must(ReadFile(path_));
  }

  absl::StatusOr<Catalog> Parse(std::string_view text) {
    CHECK_OK(Must(FileSystem().Open(path_, FileSystem::Mode::kReplace))->Append(text));
    return Catalog::Read(path_);
  }

 private:
  test::TemporaryFolder folder_;
  std::filesystem::path path_ = folder_.path() / "index.json";
};

std::vector<Sample> EveryKind() {
  return {
      {{.path = "/data/a/b.mp4"}, "a/b.mp4", {"a \"dog\"\n\\ \x1b", "caf\xc3\xa9"}, {{"k", "1"}}},
      {{.path = "/data/caf\xe9.mp4"}, "caf\\xe9.mp4"},
      {{.kind = Kind::kFrameFolder, .path = "/data/f", .frames_fps = 12.5}, "f"},
      {{Kind::kByteRange, "/data/0.tar", int64_t{1} << 40, 77}, "0.tar/b.mp4", {""}},
      {{Kind::kTableCell, "/data/t.parquet", 3, 0, "video"}, "t/3", {}, {{"a", ""}, {"b", "\t"}}},
      {{.path = "/data/long.mp4"}, "long.mp4", {std::string(3 << 20, 'x')}}};
}

Item ItemNumber(int i) {
  return {{i + 1, 64, 48, i % 2 == 0, i % 3 == 0, 24000.0 / 1001, {1001 * (i + 1), 24000}}, i % 4};
}

auto Tied(const Sample& s) { return std::tuple(s.media, s.name, s.captions, s.fields); }
auto Tied(const Item& i) {
  return std::tuple(i.frames, i.width, i.height, i.image, i.hdr, i.fps, i.duration, i.source);
}

void ExpectHolds(const Catalog& catalog, const std::vector<Sample>& samples) {
  ASSERT_EQ(catalog.items().size(), samples.size());
  for (int i = 0; i < std::ssize(samples); ++i) {
    ASSERT_TRUE(Tied(catalog.sample(i)) == Tied(samples[i])) << i;
    ASSERT_TRUE(Tied(catalog.items()[i]) == Tied(ItemNumber(i))) << i;
  }
}

Catalog CatalogOf(const std::vector<Sample>& samples) {
  Catalog catalog;
  for (int i = 0; i < std::ssize(samples); ++i) catalog.Add(samples[i], ItemNumber(i));
  return catalog;
}

TEST_F(CatalogTest, KeepsEveryKindOfSampleInAnyFormatting) {
  Catalog catalog = CatalogOf(EveryKind());
  catalog.left_out = {"/data/x.mp4: it is empty"};
  catalog.notes = {"one", "two"};
  ExpectHolds(catalog, EveryKind());
  const std::string text = Text(catalog);
  const nlohmann::json json = nlohmann::json::parse(text);
  EXPECT_EQ(json["videos"][0]["path"], "/data/a/b.mp4");
  for (const std::string& form : {text, json.dump(), json.dump(4, '\t', /*ensure_ascii=*/true)}) {
    const Catalog read = Must(Parse(form));
    ExpectHolds(read, EveryKind());
    EXPECT_EQ(read.left_out, catalog.left_out);
    EXPECT_EQ(read.notes, catalog.notes);
  }
}

TEST_F(CatalogTest, WritesASampleALineAndReadsAcrossBuffers) {
  std::vector<Sample> samples;
  for (int i = 0; i < 20'000; ++i) {
    const std::string name = absl::StrCat(i, ".mp4");
    samples.push_back(
        {{.path = absl::StrCat("/", i / 7, "/", name)}, name, {std::string(i % 97, '"')}});
  }
  const std::string text = Text(CatalogOf(samples));
  EXPECT_EQ(std::ranges::count(text, '\n'), 20'000 + std::ranges::count(Text(Catalog()), '\n'));
  ExpectHolds(Must(Parse(text)), samples);
}

TEST_F(CatalogTest, ReadsVersion1) {
  const Catalog catalog = Must(Parse(R"({
 "format_version": 1,
 "left_out": [
  "/data/x.mp4: it has 3 frames, and a clip needs 5"
 ],
 "videos": [
  {
   "fps": 25.0,
   "frames": 50,
   "path": "/data/a.mp4"
  },
  {
   "escaped_path": "/data/caf\\351.mp4",
   "fps": 0.0,
   "frames": 16
  }
 ]
})"));
  ASSERT_EQ(catalog.items().size(), 2);
  EXPECT_EQ(catalog.sample(0).name, "a.mp4");
  EXPECT_EQ(catalog.items()[0].frames, 50);
  EXPECT_EQ(catalog.items()[0].duration.value(), 2);
  EXPECT_EQ(catalog.sample(1).media.path, "/data/caf\xe9.mp4");
  EXPECT_THAT(catalog.left_out, ElementsAre("/data/x.mp4: it has 3 frames, and a clip needs 5"));
}

TEST_F(CatalogTest, RefusesDamageAndNewerVersions) {
  const std::string text = Text(CatalogOf({EveryKind()[0]}));
  for (size_t size = 0; size + 1 < text.size(); ++size) {
    ASSERT_TRUE(FailsWith(Parse(text.substr(0, size)), "index.json: it is damaged")) << size;
  }
  EXPECT_TRUE(FailsWith(Parse(text + "{}"), "more follows"));
  EXPECT_TRUE(FailsWith(Parse(R"({"format_version":2,"videos":[{"frames":1}]})"), "its path"));
  EXPECT_TRUE(FailsWith(Parse(R"({"x":)" + std::string(100'000, '[')), "too deeply"));
  EXPECT_TRUE(FailsWith(Parse(R"({"format_version":4,"videos":7})"), "a newer vtrain wrote it"));
}

}  // namespace
}  // namespace vtrain::dataset
