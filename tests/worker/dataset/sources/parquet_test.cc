#include <arrow/io/file.h>
#include <arrow/json/from_string.h>
#include <arrow/table.h>
#include <parquet/arrow/writer.h>

#include "common/file_descriptor.h"
#include "tests/worker/dataset/sources/sources_fixture.h"

namespace vtrain::dataset {
namespace {

using Options = parquet::WriterProperties::Builder;

class ParquetTest : public SourcesTest {
 protected:
  // `rows` is a JSON list of lists.
  void WriteTable(const std::string& name, const arrow::FieldVector& columns,
                  const std::string& rows, Options options = {}, int64_t group_rows = 2) {
    Write(name);
    const auto array = *arrow::json::ArrayFromJSONString(arrow::struct_(columns), rows);
    const auto table =
        *arrow::Table::FromChunkedStructArray(std::make_shared<arrow::ChunkedArray>(array));
    const arrow::Status written = parquet::arrow::WriteTable(
        *table, arrow::default_memory_pool(), *arrow::io::FileOutputStream::Open(Path(name)),
        group_rows, options.build(),
        parquet::ArrowWriterProperties::Builder().store_schema()->build());
    CHECK(written.ok()) << written.ToString();
  }
};

TEST_F(ParquetTest, ReadsPathsCaptionsAndFields) {
  WriteTable(
      "metadata.parquet",
      {arrow::field("File Name", arrow::large_utf8()),
       arrow::field("text", arrow::list(arrow::utf8())), arrow::field("num_frames", arrow::int64()),
       arrow::field("fps", arrow::float64()),
       arrow::field("kind", arrow::dictionary(arrow::int32(), arrow::utf8())),
       arrow::field("box", arrow::list(arrow::int16())), arrow::field("thumb", arrow::binary())},
      R"([["a.mp4", ["x", "y"], 81, 29.97, "cat", [1, 2], "bytes"],
                 ["v\\b.mp4", [], null, NaN, null, [], null],
                 [null, ["z"], 1, 24, "dog", null, null]])");
  EXPECT_THAT(
      Must(List()),
      ElementsAre("a.mp4 [x] [y] num_frames=81 fps=29.97 kind=cat box=[1,2]", "v/b.mp4",
                  "metadata.parquet/row 3 [z] num_frames=1 fps=24 kind=dog !the row has no path"));
  EXPECT_EQ(locations_[0], media::Location{.path = Path("a.mp4")});
}

TEST_F(ParquetTest, ReadsAHuggingFaceDatasetWithOrWithoutStatistics) {
  const auto video = arrow::struct_({{"bytes", arrow::binary()}, {"path", arrow::utf8()}});
  for (const Options& options : {Options(), *Options().disable_statistics()}) {
    WriteTable("data/0.parquet",
               {arrow::field("video", video), arrow::field("caption", arrow::utf8())},
               R"([[["A", "a.mp4"], "a"], [["B", null], "b"], [[null, "c.mp4"], "c"],
                   [["D", "d.mp4"], "d"], [null, "e"]])",
               options);
    EXPECT_THAT(Must(List()), ElementsAre("data/0.parquet/row 1 [a]", "data/0.parquet/row 2 [b]",
                                          "data/c.mp4 [c]", "data/0.parquet/row 4 [d]",
                                          HasSubstr("[e] !the row has no path")));
    EXPECT_EQ(Must(ReadTableCell(locations_[1])), "B");
    EXPECT_EQ(Must(ReadTableCell(locations_[3])), "D");
  }
  media::Location cell = locations_[0];
  cell.offset = 2;
  EXPECT_TRUE(FailsWith(ReadTableCell(cell), "the cell is empty"));
  cell.offset = 5;
  EXPECT_TRUE(FailsWith(ReadTableCell(cell), "has no row 6"));
  cell.column = "caption";
  EXPECT_TRUE(FailsWith(ReadTableCell(cell), "has no column of bytes named 'caption'"));
}

TEST_F(ParquetTest, FindsEveryCellAmongPagesAndGroups) {
  const auto contents = [](int row) { return absl::StrCat("video ", row, std::string(300, 'x')); };
  std::string rows;
  for (int i = 0; i < 50; ++i)
    absl::StrAppend(&rows, i == 0 ? "[" : ",", "[\"", contents(i), "\"]");
  // The dictionary fills up, and plain pages follow.
  Options options;
  options.write_batch_size(3)->data_pagesize(1)->dictionary_pagesize_limit(1000);
  options.compression(parquet::Compression::SNAPPY);
  WriteTable("0.parquet", {arrow::field("video", arrow::binary(), false)}, rows + "]", options, 20);
  ASSERT_EQ(Must(List("0.parquet")).size(), 50);
  for (int i = 0; i < 50; ++i) EXPECT_EQ(Must(ReadTableCell(locations_[i])), contents(i));
}

TEST_F(ParquetTest, DoesNotDecodeThePagesOfOtherCells) {
  Options options;
  options.disable_dictionary()->write_batch_size(1)->data_pagesize(1)->max_statistics_size(1);
  WriteTable("0.parquet", {arrow::field("video", arrow::binary())}, R"([["first"], ["second"]])",
             options);
  std::string bytes = Must(ReadFile(Path("0.parquet")));
  bytes.replace(bytes.find("first") - 4, 4, "\xff\xff\xff\x7f");  // Its length.
  ASSERT_EQ(Must(ListFile("0.parquet", bytes)).size(), 2);
  EXPECT_TRUE(FailsWith(ReadTableCell(locations_[0]), "cannot be read as Parquet"));
  EXPECT_EQ(Must(ReadTableCell(locations_[1])), "second");
  EXPECT_TRUE(FailsWith(ListFile("0.parquet", bytes.substr(0, 50)),
                        "0.parquet: cannot be read as Parquet"));
}

}  // namespace
}  // namespace vtrain::dataset
