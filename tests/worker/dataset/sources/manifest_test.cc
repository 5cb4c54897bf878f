#include <nlohmann/json.hpp>

#include "tests/worker/dataset/sources/sources_fixture.h"

namespace vtrain::dataset {
namespace {

using Cases = std::vector<std::pair<std::string, std::string>>;

TEST_F(SourcesTest, ReadsOneTableHoweverItWasSaved) {
  const std::string header = "path,text,fps\n";
  const std::string rows = "v/a.mp4,\"a dog, \"\"Rex\"\"\",29.97\nb.png,\"café\n\nau lait\",\n";
  const std::string clean = header + rows;
  const std::string windows_1252 = absl::StrReplaceAll(clean, {{"é", "\xe9"}});
  std::string utf16 = "\xff\xfe";
  for (const char c : windows_1252) utf16 += {c, '\0'};
  const auto divided = [](const std::string& delimiter) {
    return absl::StrReplaceAll(
        "path|text|fps\nv/a.mp4|a dog, \"Rex\"|29,97\nb.png|\"café\n\nau lait\"|",
        {{"|", delimiter}});
  };
  const Cases files = {
      {"clean.csv", clean},
      {"windows.csv", "\xef\xbb\xbf" + absl::StrReplaceAll(clean, {{"\n", "\r\n"}, {"/", "\\"}})},
      {"mac.csv", absl::StrReplaceAll(clean, {{"\n", "\r"}})},
      {"1252.csv", windows_1252},
      {"utf16.csv", utf16},
      {"semicolons.csv", divided(";")},
      {"declared.csv", "sep=;\n" + divided(";")},
      {"tabs.tsv", divided("\t")},
      {"headers.csv", " File Name , \"CAPTION\"\u00a0,FPS,,\n" + rows},
      {"title.csv", "Video,,\nAll \"clips, such as a.mp4\n\n" + header + ",,\n\n" + rows + "\n \n"},
      {"joined.csv", header + "._a.mp4,x,1\n\xef\xbb\xbf" + clean},
      {"pandas.csv",
       ",path,text,fps\n" + absl::StrReplaceAll(rows, {{"v/", "0,./v//"}, {"b.png", "1,b.png"}})},
      {"lines.jsonl", R"({"video": "v/a.mp4", "prompt": "a dog, \"Rex\"", "fps": 29.97}

                         {"Image": "b.png", "Prompt ": "caf\u00e9\n\nau lait", "fps": NaN})"},
      {"list.json", R"([{"path": "v\\a.mp4", "cap": ["a dog, \"Rex\""], "fps": 29.97},
                        {"path": "b.png", "cap": "café\n\nau lait", "fps": null},])"},
  };
  for (const auto& [name, bytes] : files) {
    EXPECT_THAT(Must(ListFile(name, bytes)),
                ElementsAre("v/a.mp4 [a dog, \"Rex\"] fps=29.97", "b.png [café\n\nau lait]"))
        << name;
  }
}

TEST_F(SourcesTest, GivesTheLineOfWhatIsAmbiguousInACsv) {
  const Cases cases = {
      {"path,text\na.mp4,\"x\ny\"\nb.mp4,a dog, asleep\n",
       "4: the row has 3 cells and the header 2"},
      {"path,fps,\na.mp4,29,97\n", "2: the row has 3 cells and the header 2"},
      {"path,text\na.mp4,a dog\nasleep\n", "3: the row has 1 cell and the header 2"},
      {"path,text\na.mp4,\"a dog\n", "2: a quote opens here"},
      {"path,text\na.mp4,\"a dog\nb.mp4,a nail of 5\"\n", "2: a quote opens here"},
      {"path,text\na.mp4,\"a \\\"dog\\\"\"\n", "2: text follows a closing quote"},
      {"path,text,caption\na.mp4,x,y\n", "2: either 'text' or 'caption' could be meant"},
      {"path,Path\na.mp4,b.mp4\n", "2: two columns are named 'path'"},
      {"Clips\nclip,text\na.mp4,x\n", "2: no column is named path or video"},
      {"a.mp4,x\nb.mp4,y\n", "1: no column is named path or video"},
      {"path,text\na.mp4,é\nb.mp4,\xe9\n", "3: the file mixes UTF-8 with another encoding"},
      {"\n", "1: the file is empty"},
  };
  for (const auto& [bytes, message] : cases) {
    EXPECT_TRUE(FailsWith(ListFile("m.csv", bytes), Path("m.csv") + ":" + message));
  }
  EXPECT_TRUE(FailsWith(ListFile("m.csv", "path,text\n"), "m.csv holds no videos"));
}

TEST_F(SourcesTest, GivesTheLineOfWhatIsWrongInJson) {
  const Cases cases = {
      {R"({"path": "b.mp4")", "not valid JSON: expected ',' or '}', found the end"},
      {R"({'path': 'b.mp4'})", "not valid JSON: expected a text in double quotes"},
      {R"({"path": "v\a.mp4"})", "not valid JSON: a backslash starts no escape"},
      {R"({"path": b.mp4})", "not valid JSON: b.mp4 needs double quotes"},
      {R"({"path": "b.mp4", "text": "\ud83c"})", "a \\u escape is only half"},
      {R"({"path": "b.mp4", "text": {"en": "x"}})", "'text' holds neither a text nor a list"},
      {R"({"x": )" + std::string(1000, '['), "the value is too deeply nested"},
  };
  for (const auto& [line, message] : cases) {
    EXPECT_TRUE(
        FailsWith(ListFile("m.jsonl", "{\"path\": \"a.mp4\"}\n" + line), "m.jsonl:2: " + message));
  }
  EXPECT_TRUE(FailsWith(ListFile("m.json", R"({"data": []})"), "set media_column to one of: data"));
}

TEST_F(SourcesTest, KeepsOtherColumnsAsTheyAreWritten) {
  EXPECT_THAT(Must(ListFile("m.jsonl", R"({"video": "a.mp4", "image": "a.png", "num_frames": 1e3,
      "tags": ["\ud83c\udfac"], "box": ["a", [1, {"b": true, "c": "["}]], "ok": false})")),
              ElementsAre(R"(a.mp4 image=a.png num_frames=1e3 tags=["🎬"] )"
                          R"(box=["a",[1,{"b":true,"c":"["}]] ok=false)"));
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("no captions")));
  EXPECT_THAT(Must(ListFile("m.tsv", "path\ttext\tn\na.mp4\t\"Stop\" it says\t1,500\nb.mp4\t1,5")),
              ElementsAre("a.mp4 [\"Stop\" it says] n=1,500", "b.mp4 [1,5]"));
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("fewer cells than the header")));
}

TEST_F(SourcesTest, TakesColumnsAndTheBaseFromTheSpec) {
  source_.set_media_column("Clip");
  source_.set_caption_column("long text");
  source_.set_base("/data/set");
  EXPECT_THAT(Must(ListFile("m.csv",
                            "clip,path,text,Long Text\n"
                            "a.mp4,x,y,z\n/data/set/b.mp4,,,\n/data/settee/c.mp4,,,\n")),
              ElementsAre("a.mp4 [z] path=x text=y", "b.mp4", "/data/settee/c.mp4"));
  EXPECT_EQ(locations_[0].path, "/data/set/a.mp4");
  EXPECT_TRUE(FailsWith(ListFile("m.csv", "clip,text\na.mp4,x\n"), "no column is named long_text"));
  EXPECT_TRUE(
      FailsWith(ListFile("m.json", R"({"clip": "a.mp4"})"), "no column is named long_text"));
}

TEST_F(SourcesTest, ARowThatLeadsNowhereIsOneSamplesProblem) {
  EXPECT_THAT(Must(ListFile("m.jsonl", R"({"path": "", "text": "x"}
      {"path": "s3://bucket/a.mp4"}
      {"path": "D:\\a.mp4"}
      {"path": "clips\new.mp4"}
      {"path": "12:30.mp4"})")),
              ElementsAre("m.jsonl:1 [x] !the row has no path", HasSubstr("!it is a URL"),
                          HasSubstr("Windows drive; make it relative to the manifest (m.jsonl:3)"),
                          HasSubstr("write a backslash twice"), "12:30.mp4"));
}

TEST_F(SourcesTest, StreamsALargeManifestAndNotesItsRepeatsOnce) {
  std::string csv = "path,text\r\n";
  std::string json;
  std::vector<std::string> expected;
  for (int i = 0; i < 20000; ++i) {
    const std::string path = absl::StrCat(i % 19998, ".mp4");
    const std::string caption = i % 5 == 0 ? "the same" : absl::StrCat("🎬\n", i);
    absl::StrAppend(&csv, path, ",\"", caption, "\"\r\n");
    json += nlohmann::json{{"path", path}, {"text", caption}}.dump(-1, ' ', i % 2 == 0);
    expected.push_back(absl::StrCat(path, " [", caption, "]"));
  }
  EXPECT_EQ(Must(ListFile("m.csv", csv)), expected);
  EXPECT_EQ(Must(ListFile("m.json", json)), expected);
  EXPECT_THAT(notes_, ElementsAre(HasSubstr("samples have the same caption: the same"),
                                  HasSubstr("listed more than once")));

  int calls = 0;
  const auto stop = [&](const Sample&, const std::string&) {
    ++calls;
    return absl::CancelledError("enough");
  };
  EXPECT_EQ(ListSamples(source_, {stop}), absl::CancelledError("enough"));
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace vtrain::dataset
