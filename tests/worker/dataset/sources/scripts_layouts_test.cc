// DisCo's lists of TSV files, and ShowHowTo's strips.
#include "tests/worker/dataset/sources/sources_fixture.h"

namespace vtrain::dataset {
namespace {

class ScriptsLayouts : public SourcesTest {
 protected:
  void WriteTables() const {
    Write("img.tsv", "a0\tx\na1\tx\na2\tx\nb0\tx\nb1\tx\n");
    Write("lines.tsv", "a0\t[0, 2]\na1\t[-1, 1]\na2\t[-2, 0]\nb0\t[0, 1]\nb1\t[-1, 0]\n");
  }

  std::vector<int64_t> Frames() const {
    std::vector<int64_t> frames;
    frames.reserve(locations_.size());
    for (const media::Location& location : locations_) frames.push_back(location.size);
    return frames;
  }
};

TEST_F(ScriptsLayouts, TablesGiveVideosOrElseSinglePictures) {
  WriteTables();
  EXPECT_THAT(Must(ListFile("t.yaml", "img: img.tsv\nvid2line: lines.tsv")),
              ElementsAre("t.yaml/a0", "t.yaml/b0"));
  EXPECT_THAT(Frames(), ElementsAre(3, 2));
  EXPECT_EQ(Must(ListFile("t.yaml", "img: img.tsv")).size(), 5);
}

TEST_F(ScriptsLayouts, ACompositeTakesTheRowsThatItLists) {
  WriteTables();
  Write("rows.tsv", "0\t0\t0\n0\t2\t0\n1\t3\t0\n1\t4\t0\n");
  Write("images.txt", "img.tsv\nimg.tsv\n");
  EXPECT_THAT(Must(ListFile("t.yaml",
                            "composite: true\nimg: images.txt\nvid2line: [lines.tsv, "
                            "lines.tsv]\nmasks: [img.tsv, d]\ncaption_linelist: rows.tsv")),
              ElementsAre("t.yaml/a0", "t.yaml/a2", "t.yaml/b0"));
  EXPECT_THAT(Frames(), ElementsAre(1, 1, 2));
}

TEST_F(ScriptsLayouts, TablesThatDisagreeAreNamed) {
  WriteTables();
  Write("img.lineidx", "0\n5\n");
  Write("poses.tsv", "a0\tx\na1\tx\na2\tx\nb1\tx\nb0\tx\n");
  EXPECT_THAT(Must(ListFile("t.yaml", "img: img.tsv\nvid2line: lines.tsv\nposes: poses.tsv")),
              ElementsAre("t.yaml/a0", HasSubstr("row 4 is 'b0', but its pose is 'b1'")));
  EXPECT_THAT(notes_, testing::Contains(HasSubstr("out of date")));
  EXPECT_TRUE(FailsWith(ListFile("t.yaml", "img: img.tsv\nvid2line: poses.tsv"),
                        "poses.tsv:1: a video starts here"));
  EXPECT_TRUE(FailsWith(ListFile("t.yaml", "img: img.tsv\nmasks: absent.tsv"), "absent.tsv"));
  EXPECT_TRUE(FailsWith(ListFile("t.yaml", "images: img.tsv"), "it has no 'img'"));
}

TEST_F(ScriptsLayouts, AStripHasAPromptForEachFrame) {
  for (const char* name : {"imgseqs0/a.jpg", "imgseqs1/b.jpg", "imgseqs1/stranger.jpg"})
    Write(name);
  Write("prompts.json", R"({"a": ["one", "", "three"], "b": [], "absent": ["x"]})");
  EXPECT_THAT(Must(List()),
              ElementsAre("imgseqs0/a.jpg [one] [] [three]", HasSubstr("it has no prompts")));
  EXPECT_THAT(notes_, testing::IsSupersetOf({HasSubstr("stranger.jpg"), HasSubstr("absent")}));
  Write("prompts.json", R"({"a": "one"})");
  EXPECT_TRUE(FailsWith(List(), "must give each id a list of texts"));
}

}  // namespace
}  // namespace vtrain::dataset
