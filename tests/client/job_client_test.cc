#include "client/job_client.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "client/download.h"
#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "common/rpc.h"
#include "tests/client/fake_server.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"

namespace vtrain::client {
namespace {

using test::FailsWith;
using test::Must;
using testing::ElementsAre;

struct ClientTest : testing::Test {
  test::FakeServer server;
  JobClient client{server.address()};
};

TEST_F(ClientTest, RetriesASubmissionUnderOneRequestId) {
  server.outage = 1;
  ASSERT_OK(client.Submit({}).status());
  ASSERT_OK(client.Submit({}, {.request_id = "mine", .validate_only = true}).status());
  ASSERT_EQ(server.submissions.size(), 3);
  EXPECT_NE(server.submissions[0].request_id(), "");
  EXPECT_EQ(server.submissions[0].request_id(), server.submissions[1].request_id());
  EXPECT_EQ(server.submissions[2].request_id(), "mine");
  EXPECT_TRUE(server.submissions[2].validate_only());
}

TEST_F(ClientTest, ListsOverPagesUpToALimit) {
  server.listed.resize(5);
  EXPECT_EQ(Must(client.List()).size(), 5);
  EXPECT_EQ(Must(client.List({.owner = "ada", .limit = 3})).size(), 3);
  EXPECT_EQ(server.last_list.owner(), "ada");
  EXPECT_TRUE(FailsWith(client.List({.limit = -1}), "negative"));
}

TEST_F(ClientTest, AWatchByNameOutlastsBreaksWithNoGapOrRepeat) {
  server.events.resize(7);
  server.responses_per_stream = 2;
  server.on_break = [&] { server.outage = 1; };
  std::vector<int64_t> cursors;
  std::vector<bool> connected;
  const v1::Job job = Must(
      client.Watch("vae", 1, [&](const v1::Event& event) { cursors.push_back(event.cursor()); },
                   {.on_connection = [&](bool is) { connected.push_back(is); }}));
  EXPECT_EQ(job.state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_THAT(cursors, ElementsAre(2, 3, 4, 5, 6, 7));
  EXPECT_THAT(connected, ElementsAre(false, true, false, true));
}

TEST_F(ClientTest, AWatchGivesUpWhenItsPatienceEnds) {
  server.events.resize(2);
  server.responses_per_stream = 1;
  server.on_break = [&] { server.outage = 1000; };
  EXPECT_TRUE(FailsWith(client.Watch(
                            "vae", [](const v1::Event&) {}, std::chrono::seconds(0)),
                        "no vt-server answers"));
}

TEST_F(ClientTest, ALogsTailGoesOnWhereItBroke) {
  server.log = {"a\n", "b\n", "c\n", "d\n"};
  server.responses_per_stream = 2;
  std::string text;
  ASSERT_OK(client.StreamLogs(test::Parse<v1::StreamLogsRequest>("id: 'vae' tail_lines: 3"),
                              [&](const v1::StreamLogsResponse& piece) { text += piece.text(); }));
  EXPECT_EQ(text, "b\nc\nd\n");
}

TEST_F(ClientTest, SendsItsTokenAndUserWithCallsAndStreams) {
  const JobClient known =
      Must(JobClient::Connect({.address = server.address(), .token = "s3", .user = "josé"}));
  const auto identity = testing::IsSupersetOf(
      {testing::Pair("authorization", "Bearer s3"), testing::Pair("vtrain-user", "jos\\xc3\\xa9")});
  ASSERT_OK(known.List().status());
  EXPECT_THAT(std::exchange(server.headers, {}), identity);
  ASSERT_OK(known.Watch("vae", [](const v1::Event&) {}).status());
  EXPECT_THAT(server.headers, identity);
}

TEST_F(ClientTest, KeepsATokenOffAClearLinkUnlessTold) {
  // The fake server, by an address that is not loopback's.
  ConnectionOptions options{.address = absl::StrCat("0.0.0.0:", server.port), .token = "s3"};
  EXPECT_TRUE(FailsWith(JobClient::Connect(options), "in clear"));
  options.allow_token_in_clear = true;
  ASSERT_OK(JobClient::Connect(options).status());
  options.token = "two\nlines";
  EXPECT_TRUE(FailsWith(JobClient::Connect(options), "line break"));
}

TEST(Loopback, IsKnownByItsAddressAlone) {
  for (const char* address : {"localhost:1", "127.8.0.1:1", "[::1]:1", "unix:/a:b"}) {
    EXPECT_TRUE(IsLoopbackAddress(address)) << address;
  }
  for (const char* address : {"127.0.0.1.invalid:1", "localhost.invalid:1", "0.0.0.0:1", ""}) {
    EXPECT_FALSE(IsLoopbackAddress(address)) << address;
  }
}

TEST_F(ClientTest, NamesTheCauseOfARefusal) {
  EXPECT_TRUE(FailsWith(Must(JobClient::Connect({.address = server.address(), .tls = true})).List(),
                        "TLS"));
  EXPECT_TRUE(FailsWith(JobClient::Connect({.address = server.address(), .ca_file = "/dev/null"}),
                        "holds no PEM certificate"));
  EXPECT_TRUE(FailsWith(client.Pause("vae"), "older vt-server"));
  server.refusal = {grpc::UNAUTHENTICATED, ""};
  EXPECT_TRUE(FailsWith(client.Get("vae"), "wants a token"));
}

struct DownloadTest : ClientTest {
  absl::StatusOr<Downloaded> Fetch(const std::string& path, const std::string& destination = "",
                                   const StreamOptions& options = {}) const {
    return Download(client, "vae", path, folder.path() / destination, options);
  }
  std::string Read(const std::string& name) const { return Must(ReadFile(folder.path() / name)); }
  bool LeftNothing() const { return std::filesystem::is_empty(folder.path()); }

  test::TemporaryFolder folder;
};

TEST_F(DownloadTest, CopiesAFolderThroughBreaks) {
  server.files = {{"final/a", "0123456"}, {"final/deep/empty", ""}};
  server.responses_per_stream = 4;
  EXPECT_EQ(Must(Fetch("final/")).files.size(), 2);
  EXPECT_EQ(Read("final/a"), "0123456");
  EXPECT_EQ(Read("final/deep/empty"), "");
  EXPECT_EQ(Must(ListFolder(folder.path())).size(), 1);
}

TEST_F(DownloadTest, NamesTheCopyAsCpDoes) {
  server.files = {{"final/a", "1"}};
  ASSERT_OK(Fetch("final/a").status());
  ASSERT_OK(Fetch("/runs/vae/final/a", "new/name").status());
  ASSERT_OK(Fetch("final", "folder/").status());
  ASSERT_OK(Fetch(".").status());
  EXPECT_EQ(Read("a") + Read("new/name") + Read("folder/final/a") + Read("run/final/a"), "1111");
}

TEST_F(DownloadTest, ReplacesNothingEvenIfItAppearsMeanwhile) {
  server.files = {{"a", "new"}};
  server.responses_per_stream = 3;
  server.on_break = [&] { ASSERT_OK(FileSystem().WriteFile(folder.path() / "a", "old")); };
  EXPECT_TRUE(FailsWith(Fetch("a"), "already exists"));
  EXPECT_TRUE(FailsWith(Fetch("a"), "already exists"));
  EXPECT_EQ(Read("a"), "old");
}

TEST_F(DownloadTest, WritesNothingOutsideTheCopy) {
  using std::string_literals::operator""s;
  for (const std::string& path : {"final/../../../x"s, "../x"s, "finale/x"s, "final/..\0/x"s,
                                  (folder.path() / "x").string()}) {
    server.files = {{"final/a", "1"}, {path, "2"}};
    EXPECT_TRUE(FailsWith(Fetch("final"), "is not within 'final'"));
    EXPECT_TRUE(LeftNothing());
  }
  EXPECT_TRUE(FailsWith(Fetch("../other"), "not within the job's run folder"));
  EXPECT_TRUE(FailsWith(Fetch("/runs/other"), "not within the job's run folder"));
}

TEST_F(DownloadTest, LeavesNothingOfAFileThatIsNotWhole) {
  EXPECT_TRUE(FailsWith(Fetch("a"), "has no files at 'a'"));
  server.files = {{"a", "0123"}};
  server.size_error = 1;
  EXPECT_TRUE(FailsWith(Fetch("a"), "before its end"));
  server.size_error = -1;
  EXPECT_TRUE(FailsWith(Fetch("a"), "more than its 3 bytes"));
  server.size_error = 0;
  server.responses_per_stream = 2;
  server.on_break = [&] { server.files["a"] += "4"; };
  EXPECT_TRUE(FailsWith(Fetch("a"), "changed during its download"));
  std::stop_source stop;
  server.on_break = [&] { stop.request_stop(); };
  EXPECT_TRUE(absl::IsCancelled(Fetch("a", "", {.stop = stop.get_token()}).status()));
  EXPECT_TRUE(LeftNothing());
}

}  // namespace
}  // namespace vtrain::client
