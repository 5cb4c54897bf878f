#include <sys/socket.h>

#include <gtest/gtest.h>

#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"

namespace vtrain {
namespace {

using test::FailsWith;
using test::Must;

bool Never() { return false; }

TEST(Text, EscapesOnlyWhatItMust) {
  EXPECT_EQ(ValidUtf8("é猫🎬\n"), "é猫🎬\n");
  EXPECT_EQ(ValidUtf8("\xe9|\xc0\x80|\xed\xa0\x80|\xe7\x8c"),
            "\\xe9|\\xc0\\x80|\\xed\\xa0\\x80|\\xe7\\x8c");
  EXPECT_EQ(Printable("é\n\x1b[2J\xc2\x9b"), "é\\x0a\\x1b[2J\\xc2\\x9b");
}

TEST(Subprocess, PassesArgumentsAndInputAsTheyAre) {
  EXPECT_EQ(Must(RunAndCapture({"/bin/echo", "$HOME; `x`"}, "", Never)).output, "$HOME; `x`\n");
  const std::string large(1 << 20, 'x');
  EXPECT_EQ(Must(RunAndCapture({"/bin/cat"}, large, Never)).output, large);
}

TEST(Subprocess, InheritsOnlyItsStandardStreams) {
  const FileDescriptor inheritable(socket(AF_UNIX, SOCK_STREAM, 0), "a socket");
  ASSERT_GT(inheritable.number(), STDERR_FILENO);
  // The fourth is the folder that ls is reading.
  EXPECT_EQ(Must(RunAndCapture({"/bin/ls", "/proc/self/fd"}, "", Never)).output, "0\n1\n2\n3\n");
}

TEST(Subprocess, TellsHowItEnded) {
  const auto run = [](const char* script) {
    return Must(RunAndCapture({"/bin/sh", "-c", script}, "", Never)).exit.Describe();
  };
  EXPECT_EQ(run("exit 3"), "exited with code 3");
  EXPECT_EQ(run("kill -9 $$"), "was killed by signal 9 (Killed)");
  EXPECT_TRUE(FailsWith(RunAndCapture({"/no/such"}, "", Never), "cannot start /no/such"));
  EXPECT_TRUE(
      FailsWith(RunAndCapture({"/bin/sleep", "999"}, "", [] { return true; }), "cancelled"));
}

TEST(Files, ALockHasOneHolder) {
  const test::TemporaryFolder folder;
  {
    const FileDescriptor held = Must(LockFile(folder.path() / "lock"));
    EXPECT_TRUE(absl::IsUnavailable(LockFile(folder.path() / "lock").status()));
  }
  ASSERT_OK(LockFile(folder.path() / "lock").status());
}

TEST(Files, ErrorsNameThePathAndCause) {
  EXPECT_TRUE(FailsWith(FileSystem().WriteFile("/dev/full", "x"), "/dev/full: No space left"));
  EXPECT_TRUE(FailsWith(ReadFile("/no/such"), "cannot open /no/such: No such file"));
}

}  // namespace
}  // namespace vtrain
