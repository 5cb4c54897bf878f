#include "client/config.h"

#include <gtest/gtest.h>

#include "tests/client/scoped_settings.h"
#include "tests/support/must.h"

namespace vtrain::client {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Must;

// These tests only choose a server; none contacts one.
struct ConfigTest : testing::Test, test::ScopedSettings {
  ConfigTest() {
    Write("token", "filed\n");
    Write("config.yaml", R"(
current: lab
contexts:
  lab: {server: "lab.invalid:1", token: stored, tls: true}
  home: {server: "home.invalid:1", token_file: token, ca_file: ca.pem}
)");
  }

  static std::string Chosen(const ConnectionFlags& flags = {}) {
    const ConnectionOptions options = Must(ResolveConnection(flags));
    return options.address + " " + options.token;
  }
};

TEST_F(ConfigTest, FlagsBeatTheEnvironmentWhichBeatsTheContext) {
  EXPECT_EQ(Chosen(), "lab.invalid:1 stored");
  Set("VT_CONTEXT", "home");
  EXPECT_EQ(Chosen(), "home.invalid:1 filed");
  EXPECT_EQ(Must(ResolveConnection()).ca_file, path() / "ca.pem");
  Set("VT_TOKEN", "variable");
  EXPECT_EQ(Chosen(), "home.invalid:1 variable");
  Set("VT_SERVER", "variable.invalid:1");
  EXPECT_EQ(Chosen(), "variable.invalid:1 variable");
  EXPECT_EQ(Chosen({.given = {.server = "flag.invalid:1", .token_file = path() / "token"}}),
            "flag.invalid:1 filed");
  EXPECT_EQ(Chosen({.context = "lab"}), "lab.invalid:1 stored");
}

TEST_F(ConfigTest, AContextsTokenGoesOnlyToItsOwnServer) {
  EXPECT_EQ(Chosen({.given = {.server = "lab.invalid:1"}}), "lab.invalid:1 stored");
  EXPECT_EQ(Chosen({.given = {.server = "lab.invalid:2"}}), "lab.invalid:2 ");
  EXPECT_TRUE(FailsWith(ResolveConnection({.given = {.server = "lab.invalid:2"}, .context = "lab"}),
                        "is for lab.invalid:1"));
  Set("VT_SERVER", "other.invalid:1");
  EXPECT_EQ(Chosen(), "other.invalid:1 ");
}

TEST_F(ConfigTest, AMistakeGivesItsLine) {
  for (const auto& [text, mistake] : std::map<std::string, std::string>{
           {"curent: a", "config.yaml:1: curent: unknown key"},
           {"contexts:\n  a:\n    sever: b", ":3: sever: unknown key"},
           {"contexts: {a: {tls: true}}", "a: needs a server"},
           {"contexts: {a: {server: b, tls: maybe}}", "must be true or false"},
           {"contexts: {a: {server: [b]}}", "server: must be text"},
           {"contexts: {a: {server: b, token: c, token_file: d}}", "not both"},
           {"contexts: [a]", "contexts must be a map"},
           {"contexts: {", "config.yaml:1: "},
           {"current: gone", "there is no context 'gone'"}}) {
    Write("config.yaml", text);
    EXPECT_TRUE(FailsWith(ResolveConnection(), mistake));
  }
  Write("config.yaml", "# Nothing yet.\n");
  EXPECT_EQ(Chosen(), "127.0.0.1:7070 ");
  Set("VT_TLS", "yes");
  EXPECT_TRUE(FailsWith(ResolveConnection(), "VT_TLS: must be 1 or 0"));
}

TEST_F(ConfigTest, IsWrittenForItsOwnerAloneAndThroughALink) {
  const Config config{"no", {{"no", {.server = "[::1]:1", .token = "#1", .tls = true}}}};
  fs::create_symlink("config.yaml", path() / "link");
  ASSERT_OK(WriteConfig(path() / "link", config));
  EXPECT_EQ(fs::status(ConfigPath()).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(Must(ReadConfig(ConfigPath())).contexts, config.contexts);
  EXPECT_TRUE(FailsWith(WriteConfig(path(), config), "not a file"));
}

TEST_F(ConfigTest, LivesInTheXdgFolder) {
  Set("VT_CONFIG", "");
  Set("XDG_CONFIG_HOME", path());
  EXPECT_EQ(ConfigPath(), path() / "vtrain/config.yaml");
}

}  // namespace
}  // namespace vtrain::client
