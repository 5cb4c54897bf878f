#include "server/files/run_files.h"

#include <sys/stat.h>

#include <fstream>

#include "server/files/log_reader.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"

namespace vtrain::server {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Must;

class RunFilesTest : public testing::Test {
 protected:
  void Append(const std::string& name, const std::string& text = "x") {
    fs::create_directories((run_ / name).parent_path());
    std::ofstream(run_ / name, std::ios::app) << text;
  }
  RunFiles Files() const { return Must(RunFiles::Open(run_, {})); }

  static std::string Drain(LogReader& log, bool complete) {
    std::string text;
    while (const auto piece = Must(log.Next(complete))) text += piece->text();
    return text;
  }

  test::TemporaryFolder folder_;
  fs::path run_ = folder_.path() / "run";
};

TEST_F(RunFilesTest, NothingOutsideTheRunFolderIsServed) {
  Append("../run-2/secret");
  Append("final/model");
  fs::create_symlink("../run-2/secret", run_ / "file");
  fs::create_symlink("../run-2", run_ / "logs");
  mkfifo((run_ / "pipe").c_str(), 0600);
  for (const std::string& path : {std::string("../run-2/secret"), std::string("file"),
                                  std::string("logs/secret"), run_.string() + "-2/secret"}) {
    EXPECT_TRUE(FailsWith(Files().OpenFile(path), "leads outside")) << path;
  }
  EXPECT_TRUE(FailsWith(Files().Names("logs"), "leads outside"));
  EXPECT_TRUE(FailsWith(Files().OpenFile("pipe"), "is not a file"));
  EXPECT_EQ(Must(Files().OpenFile(run_ / "final/model")).artifact.path(), "final/model");
  EXPECT_EQ(Must(Files().List({})).artifacts_size(), 1);
  EXPECT_TRUE(FailsWith(RunFiles::Open(run_ / "logs", PathRoots{{run_}}.For("")), "outside"));
}

TEST_F(RunFilesTest, PagesListEachFileOnce) {
  const std::vector<std::string> names{"a/b/c", "a/b.txt", "a-1", "final/x", "final-step-1/x", "z"};
  for (const std::string& name : names) Append(name);
  Append("attempts/1/staging/half");
  v1::ListArtifactsRequest request;
  request.set_page_size(1);
  std::vector<std::string> listed;
  do {
    const v1::ListArtifactsResponse page = Must(Files().List(request));
    listed.push_back(page.artifacts(0).path());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  EXPECT_EQ(listed, names);
}

TEST_F(RunFilesTest, ALogIsFollowedInWholeLinesThroughAttempts) {
  Append("logs/attempt-8-rank-0.log", "old\n");
  Append("logs/attempt-9-rank-0.log", "one\n" + std::string(100'000, '.') + "\nthree\nfo");
  v1::StreamLogsRequest request;
  request.set_follow(true);
  request.set_tail_lines(3);
  LogReader log(Files(), request);
  EXPECT_EQ(Drain(log, false), std::string(100'000, '.') + "\nthree\n");
  Append("logs/attempt-9-rank-0.log", "ur \xff");
  Append("logs/attempt-10-rank-0.log", "\nlast");
  Append("logs/attempt-10-rank-1.log", "other\n");
  EXPECT_EQ(Drain(log, false), "four \\xff\n");
  EXPECT_EQ(Drain(log, true), "last");
}

}  // namespace
}  // namespace vtrain::server
