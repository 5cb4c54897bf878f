#include "client/vtctl/command_line.h"

#include <iostream>
#include <sstream>

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "client/vtctl/terminal.h"
#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "tests/client/fake_server.h"
#include "tests/client/scoped_settings.h"
#include "tests/support/must.h"

namespace vtrain::vtctl {
namespace {

using test::Parse;
using testing::HasSubstr;
using testing::Not;

struct CommandLineTest : testing::Test, test::ScopedSettings {
  CommandLineTest() { Set("VT_SERVER", server.address()); }

  // Standard output and error together.
  static std::string Vtctl(const std::vector<std::string>& words, int code = 0) {
    const std::ostringstream printed;
    std::streambuf* out = std::cout.rdbuf(printed.rdbuf());
    std::streambuf* errors = std::cerr.rdbuf(printed.rdbuf());
    const int actual = RunCommandLine(words, "0");
    std::cout.rdbuf(out);
    std::cerr.rdbuf(errors);
    EXPECT_EQ(actual, code) << printed.str();
    return printed.str();
  }

  static std::vector<std::string> Split(const std::string& text) {
    return absl::StrSplit(text, absl::ByAnyChar(" \n"), absl::SkipEmpty());
  }
  static std::string Line(const std::string& line, int code = 0) {
    return Vtctl(Split(line), code);
  }
  static std::string Offered(const std::string& line) {
    return absl::StrJoin(Split(Vtctl({"__complete", line})), " ");
  }

  test::FakeServer server;
};

TEST_F(CommandLineTest, NoTextFromAServerDrivesTheTerminal) {
  // A title change, then a clear screen by the C1 control CSI.
  const std::string hostile = "\x1b]0;x\a\u009b2J\r\x7f";
  const auto with = [](const std::string& text) {
    return absl::StrReplaceAll(text, {{"$", R"("\033]0;x\a\302\2332J\r\177")"}});
  };
  server.job = Parse<v1::Job>(with(R"(id: $ state: JOB_STATE_SUCCEEDED message: $ owner: $
      waiting_reason: $ model_path: $ spec {name: $ output: $} last_checkpoint {path: $}
      last_evaluation {metrics {key: $} sample_paths: $})"));
  server.listed = {server.job};
  for (const char* event : {"notice {message: $}", "checkpoint {path: $}",
                            "state_changed {state: JOB_STATE_QUEUED message: $}",
                            "job_id: $ state_changed {state: JOB_STATE_PAUSED}"}) {
    server.events.push_back(Parse<v1::Event>(with(event)));
  }
  server.log = {hostile};
  server.files = {{hostile, ""}};
  server.checkpoints = with("checkpoints {path: $}");
  server.metrics = with("series {name: $ points {step: 1}}");
  server.cluster = with("version: $ user: $ slots {device: $ job_id: $} users {user: $}");
  const std::string spec = path() / "job.yaml";
  Vtctl({"init", "autoencoder", spec});
  const auto expect_harmless = [](const std::string& printed) {
    EXPECT_THAT(printed, HasSubstr("]0;x"));
    for (const char* control : {"\x1b", "\a", "\u009b", "\r", "\x7f"}) {
      EXPECT_THAT(printed, Not(HasSubstr(control)));
    }
  };
  for (const std::string& line : std::vector<std::string>{
           "get a", "list", "watch a", "wait a", "logs a", "files a", "checkpoints a", "metrics a",
           "cluster", "priority a 1", "submit " + spec, "submit --dry-run " + spec}) {
    SCOPED_TRACE(line);
    expect_harmless(Line(line));
    expect_harmless(Line(line + " --format json"));
  }
  expect_harmless(Vtctl({"download", "a", ".", path(), "--format=json"}));
  server.refusal = {grpc::NOT_FOUND, hostile};
  expect_harmless(Line("get a", 1));
}

TEST_F(CommandLineTest, ListPassesItsFilters) {
  server.cluster = "user: 'ada'";
  Line("list --mine --state queued,paused --name v* --limit 7");
  EXPECT_THAT(server.last_list.states(),
              testing::ElementsAre(v1::JOB_STATE_QUEUED, v1::JOB_STATE_PAUSED));
  EXPECT_EQ(server.last_list.owner() + server.last_list.name(), "adav*");
  EXPECT_EQ(server.last_list.page_size(), 7);
}

TEST_F(CommandLineTest, GetShowsWhatEachRankDoes) {
  server.job.MergeFrom(Parse<v1::Job>(R"(slots: [2, 3] failures: 1
      ranks {rank: 1 pid: 77 activity: ACTIVITY_READING_CLIPS timed_steps: 4 compute_seconds: 1})"));
  EXPECT_THAT(Line("get vae"), testing::AllOf(HasSubstr("Slots       2, 3\n"),
                                              HasSubstr("1     77   reading clips  0     0.250s")));
}

TEST_F(CommandLineTest, MetricsLineUpByStep) {
  server.metrics = R"(series {name: "loss" points {step: 5 mean: 0.5} points {step: 10 mean: 0.25}}
                      series {name: "val/psnr" points {step: 10 mean: 21}})";
  EXPECT_EQ(Line("metrics vae --from 2 --to 10 --points 2"),
            "STEP  loss  val/psnr\n5     0.5   -\n10    0.25  21\n");
  EXPECT_EQ(server.last_query.first_step(), 2);
  EXPECT_EQ(server.last_query.last_step(), 10);
  EXPECT_EQ(server.last_query.max_points(), 2);
  EXPECT_THAT(Line("metrics vae los", 1), HasSubstr("did you mean 'loss'"));
}

TEST_F(CommandLineTest, WatchStartsAfterACursorAndSaysThatItReconnects) {
  server.events.resize(3, Parse<v1::Event>("notice {message: 'hi'}"));
  server.responses_per_stream = 1;
  EXPECT_EQ(Line("watch vae --after 1"),
            "Note: hi\nLost the server; trying to reconnect\nReconnected\nNote: hi\n");
}

TEST_F(CommandLineTest, TakesANegativePriority) {
  EXPECT_EQ(Line("priority vae -5"), "job-1 has priority -5\n");
}

TEST_F(CommandLineTest, AMistakeNamesItsCause) {
  EXPECT_THAT(Line("lst", 109), HasSubstr("did you mean 'list'?"));
  EXPECT_THAT(Line("context ad", 109), HasSubstr("did you mean 'add'?"));
  EXPECT_THAT(Line("get", 106), HasSubstr("JOB is required\nSee `vtctl get --help`"));
  EXPECT_THAT(Line("priority vae 101", 105), HasSubstr("-100"));
  EXPECT_THAT(Line("logs vae --tail 0", 105), HasSubstr("--tail: must be a whole number"));
  EXPECT_THAT(Line("list --mine --owner ada", 108), HasSubstr("excludes"));
  EXPECT_THAT(Line("context list --tls", 1), HasSubstr("works on local files"));
  EXPECT_THAT(Line("context add a", 1), HasSubstr("needs --server"));
}

TEST_F(CommandLineTest, EveryVerbHasExamples) {
  const std::vector<std::string> verbs = Split(Offered("vtctl "));
  ASSERT_GT(verbs.size(), 20);
  for (const std::string& verb : verbs) {
    EXPECT_THAT(Vtctl({verb, "--help"}), HasSubstr("Examples:\n  vtctl " + verb));
  }
}

TEST_F(CommandLineTest, InitWritesASpecThatResolvesAndReplacesNone) {
  const std::string file = path() / "job.yaml";
  Vtctl({"init", "autoencoder", file});
  ASSERT_OK(spec::Resolve(test::Must(spec::Load(file)).spec).status());
  EXPECT_THAT(Vtctl({"init", "autoencoder", file}, 1), HasSubstr("already exists"));
  for (const std::string recipe : {"diffusion", "exported", "unified"}) {
    const std::string other = path() / (recipe + ".yaml");
    Vtctl({"init", recipe, other});
    ASSERT_OK(spec::Resolve(test::Must(spec::Load(other)).spec).status());
  }
}

TEST_F(CommandLineTest, ContextsAreAddedUsedAndRemoved) {
  const std::string token = Write("token", "s3cret");
  Vtctl({"context", "add", "first", "--server", server.address()});
  Vtctl({"context", "add", "second", "--server", server.address(), "--token-file", token});
  EXPECT_THAT(Line("context add first --server " + server.address(), 1), HasSubstr("exists"));
  EXPECT_THAT(Line("context use second"), HasSubstr("VT_SERVER overrides it"));
  Line("list");
  EXPECT_EQ(server.headers["authorization"], "Bearer s3cret");
  EXPECT_THAT(Line("context list"), HasSubstr("*        second"));
  const auto left = nlohmann::json::parse(Line("context remove second --format json"));
  EXPECT_EQ(left.at("current"), "");
  EXPECT_EQ(left.at("contexts").size(), 1);
  EXPECT_THAT(Line("context use second", 1), HasSubstr("choose one of: first"));
  EXPECT_EQ(Offered("vtctl context use "), "first");
}

TEST_F(CommandLineTest, CompletesVerbsFlagsValuesAndHarmlessNames) {
  EXPECT_EQ(Offered("vtctl --format json wa"), "wait watch");
  EXPECT_EQ(Offered("vtctl logs vae -f --t"), "--tail --tls --token-file");
  EXPECT_EQ(Offered("vtctl list --mine --state pa"), "paused pausing");
  EXPECT_EQ(Offered("vtctl list --state=q"), "--state=queued");
  EXPECT_EQ(Offered("vtctl submit --set 'a=b c' "), ":files");
  server.listed = {server.job, Parse<v1::Job>("id: 'job-2' spec {name: '$(true)'}"),
                   Parse<v1::Job>("id: '`true`' spec {name: '--insecure'}")};
  EXPECT_EQ(Offered("vtctl get "), "job-2 vae");
  EXPECT_EQ(Offered("vtctl get job-"), "job-1 job-2");
  EXPECT_EQ(Offered("vtctl get vae "), "");
}

TEST(Table, AlignsByCharactersAndColoursOnlyWhereAllowed) {
  Table table({"A", "B"});
  table.Add({"éé", ""}, 0, Style::kRed);
  EXPECT_EQ(table.Text({.columns = 80}), "A   B\néé  -\n");
  EXPECT_THAT(table.Text({.columns = 80, .colour = true}), HasSubstr("\x1b[31méé\x1b[0m  -\n"));
}

}  // namespace
}  // namespace vtrain::vtctl
