#include <arrow/array/builder_binary.h>
#include <arrow/io/file.h>
#include <arrow/table.h>
#include <gmock/gmock.h>
#include <parquet/arrow/writer.h>

#include "common/file_descriptor.h"
#include "common/spec_rules.h"
#include "tests/support/ffmpeg_command.h"
#include "tests/support/temporary_folder.h"
#include "worker/dataset/index/job_survey.h"

namespace vtrain::dataset {
namespace {

using test::Must;

void WriteTable(const std::string& path, const std::vector<std::string>& videos) {
  arrow::BinaryBuilder cells;
  CHECK(cells.AppendValues(videos).ok());
  const auto table = arrow::Table::Make(arrow::schema({arrow::field("video", arrow::binary())}),
                                        {*cells.Finish()});
  CHECK(parquet::arrow::WriteTable(*table, arrow::default_memory_pool(),
                                   *arrow::io::FileOutputStream::Open(path))
            .ok());
}

TEST(TableCellsTest, VtDataDecodesTheVideosInsideAParquetFile) {
  const test::TemporaryFolder folder;
  const auto video = [&](int frames) {
    return Must(ReadFile(test::MakeVideo(folder.path() / "video.mp4", frames)));
  };
  v1::Data data;
  data.add_train()->set_path(folder.path() / "0.parquet");
  WriteTable(data.train(0).path(), {video(7), "not a video", video(12)});
  v1::JobSpec spec;
  *spec.mutable_data() = Must(spec::ResolveDataset(data));

  Progress progress;
  const Surroundings surroundings{SiblingProgram("../bin"), folder.path() / "cache", progress};
  const Catalog train =
      Must(MakeCatalogs(Must(SurveyJob(spec, {.whole_spec = false}, surroundings)))).train;
  EXPECT_THAT(train.items(), testing::ElementsAre(testing::Field(&Item::frames, 7),
                                                  testing::Field(&Item::frames, 12)));
  EXPECT_THAT(train.left_out, testing::ElementsAre(testing::HasSubstr("(0.parquet/row 2): ")));
}

}  // namespace
}  // namespace vtrain::dataset
