#include "worker/media/decoder_pool.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>
#include <thread>

#include <absl/cleanup/cleanup.h>

#include "common/path_roots.h"
#include "common/progress.h"
#include "tests/worker/media/media_fixture.h"

namespace vtrain::media {
namespace {

using namespace std::chrono_literals;

constexpr Window kWindow{.first_frame = 2, .frames = 3, .size = kNative};

// Also those that have ended and were not waited for.
std::vector<pid_t> ChildrenOf(pid_t parent) {
  std::vector<pid_t> children;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    std::string name, state;
    pid_t pid = 0, its_parent = 0;
    std::ifstream(entry.path() / "stat") >> pid >> name >> state >> its_parent;
    if (its_parent == parent) children.push_back(pid);
  }
  return children;
}

class DecoderPoolTest : public MediaFixture {
 protected:
  DecoderPoolTest() {
    fs::create_symlink(VT_PROGRAMS "/vt-decoder", Path("vt-decoder"));
    fs::create_symlink(VT_STAND_IN_DECODER, Path("vt-data"));
    PCHECK(mkfifo(stuck_.path.c_str(), 0600) == 0);
  }

  Location Cell(const std::string& behaviour) const {
    return {.kind = Location::Kind::kTableCell, .path = video_.path, .column = behaviour};
  }

  void ExpectWorks(DecoderPool& pool, const Location& location) const {
    const absl::StatusOr<std::string> pixels = Pixels(pool, location, kWindow);
    ASSERT_OK(pixels.status());
    EXPECT_TRUE(*pixels == Must(Read(video_.path, kWindow)));
  }

  static void ExpectAborted(const absl::StatusOr<Info>& result, const std::string& cause) {
    EXPECT_TRUE(absl::IsAborted(result.status())) << result.status();
    EXPECT_TRUE(FailsWith(result, cause));
    EXPECT_THAT(ChildrenOf(getpid()), testing::IsEmpty());
  }

  const Location video_{.path = MakeVideo(Path("a.mp4"), 8)};
  const Location stuck_{.path = Path("fifo.mp4")};
  DecoderOptions options_{.programs = Path("")};
};

TEST_F(DecoderPoolTest, AnswersAsTheReaderDoesFromOneProcess) {
  DecoderPool pool(options_);
  EXPECT_EQ(Must(pool.Probe(video_)).duration, (Rational{8, 25}));
  const std::vector<pid_t> decoders = ChildrenOf(getpid());
  ExpectWorks(pool, video_);
  const Window large{.frames = 8, .size = {1500, 2000}};
  EXPECT_TRUE(Must(Pixels(pool, video_, large)) == Must(Read(video_.path, large)));
  EXPECT_EQ(pool.Probe({.path = Write("empty.mp4", "")}).status(), Damaged("the file is empty"));
  EXPECT_TRUE(absl::IsInvalidArgument(Pixels(pool, video_, {.stride = 0}).status()));
  ExpectWorks(pool, video_);
  EXPECT_THAT(decoders, testing::SizeIs(1));
  EXPECT_EQ(ChildrenOf(getpid()), decoders);
}

TEST_F(DecoderPoolTest, ServesManyThreadsAndOutlivesThem) {
  DecoderPool pool(options_);
  for (int round = 0; round < 2; ++round) {
    std::vector<std::jthread> threads;
    for (const Location& location : {video_, video_, Cell("good")}) {
      threads.emplace_back([&, location] {
        for (int i = 0; i < 10; ++i) ExpectWorks(pool, location);
      });
    }
  }
  EXPECT_LE(ChildrenOf(getpid()).size(), 3);
}

TEST_F(DecoderPoolTest, ReplacesADecoderThatHangs) {
  options_.deadline = 300ms;
  DecoderPool pool(options_);
  ExpectAborted(pool.Probe(stuck_), "no progress for 0.3 s");
  ExpectWorks(pool, video_);
}

TEST_F(DecoderPoolTest, LeavesASlowDecoderAloneAndPassesOnItsProgress) {
  options_.deadline = 300ms;
  DecoderPool pool(options_);
  const int64_t ticks = progress::ticks;
  ASSERT_OK(pool.Probe(Cell("slow")).status());
  EXPECT_GT(progress::ticks - ticks, 3);
}

TEST_F(DecoderPoolTest, EndsADecoderThatMovesForever) {
  options_.deadline = 100ms;
  ExpectAborted(DecoderPool(options_).Probe(Cell("endless")), "did not finish in 3 s");
}

TEST_F(DecoderPoolTest, ReplacesADecoderThatCrashesOrSwells) {
  options_.memory_bytes = 64 << 20;
  DecoderPool pool(options_);
  ExpectAborted(pool.Probe(Cell("crash")), "crashed: it was killed by signal 9");
  ExpectAborted(pool.Probe(Cell("swell")), "more than 64 MiB");
  ExpectWorks(pool, Cell("good"));
}

TEST_F(DecoderPoolTest, DecodesFourKInBoundedMemory) {
  Ffmpeg("-f lavfi -i color=size=3840x2160 -frames:v 24 -preset ultrafast %", {Path("4k.mp4")});
  options_.memory_bytes =
      128 << 20;  // The decoded frames would take 285 MiB, or twice that as RGB.
  DecoderPool pool(options_);
  EXPECT_EQ(Must(Pixels(pool, {.path = Path("4k.mp4")}, {.frames = 24, .size = kNative})),
            std::string(24 * kNative.bytes(), '\0'));
}

TEST_F(DecoderPoolTest, NeverBlamesAFileForASignal) {
  DecoderPool pool(options_);
  ExpectWorks(pool, video_);
  const std::vector<pid_t> decoders = ChildrenOf(getpid());
  ASSERT_THAT(decoders, testing::SizeIs(1));
  for (const int signal : {SIGTERM, SIGUSR1, SIGINT, SIGHUP}) kill(decoders[0], signal);
  ExpectWorks(pool, video_);
  EXPECT_EQ(ChildrenOf(getpid()), decoders);
  kill(decoders[0], SIGKILL);
  siginfo_t ended{};
  waitid(P_PID, decoders[0], &ended, WEXITED | WNOWAIT);
  ExpectWorks(pool, video_);
}

TEST_F(DecoderPoolTest, CancelsCallsNowAndLater) {
  options_.deadline = 1h;
  DecoderPool pool(options_);
  auto call = std::async(std::launch::async, [&] { return pool.Probe(stuck_).status(); });
  while (ChildrenOf(getpid()).empty()) std::this_thread::sleep_for(10ms);
  pool.Cancel();
  EXPECT_TRUE(absl::IsCancelled(call.get()));
  EXPECT_TRUE(absl::IsCancelled(pool.Probe(video_).status()));
}

TEST_F(DecoderPoolTest, AHungAndStoppedDecoderEndsWithItsParent) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);  // To wait for the orphan.
  const absl::Cleanup restore = [] { prctl(PR_SET_CHILD_SUBREAPER, 0); };
  const pid_t parent = fork();
  if (parent == 0) {
    DecoderPool pool(options_);
    pool.Probe(video_).IgnoreError();
    Write("started", "");
    _exit(pool.Probe(stuck_).ok() ? 0 : 1);
  }
  do std::this_thread::sleep_for(50ms);
  while (!fs::exists(Path("started")));
  const pid_t decoder = ChildrenOf(parent).at(0);
  kill(decoder, SIGSTOP);
  kill(parent, SIGKILL);
  EXPECT_EQ(waitpid(parent, nullptr, 0), parent);
  EXPECT_EQ(waitpid(decoder, nullptr, 0), decoder);
}

TEST_F(DecoderPoolTest, SaysWhenNoDecoderCanStart) {
  fs::remove(Path("vt-decoder"));
  EXPECT_TRUE(absl::IsInternal(DecoderPool(options_).Probe(video_).status()));
  fs::create_symlink(VT_STAND_IN_DECODER, Path("vt-decoder"));  // Which wants an argument.
  const absl::Status status = DecoderPool(options_).Probe(video_).status();
  EXPECT_TRUE(absl::IsInternal(status));
  EXPECT_TRUE(FailsWith(status, "exited with code 2"));
}

TEST_F(DecoderPoolTest, ReadsOnlyWithinTheRoots) {
  MakeVideo(Path("root/1.png"), 1);
  fs::create_symlink(MakeVideo(Path("outside.png"), 1), Path("root/2.png"));
  ConfineProcess({.read_only = {fs::canonical(Path("root"))}});
  const absl::Cleanup release = [] { ConfineProcess({}); };
  DecoderPool pool(options_);
  const Location folder{.kind = Location::Kind::kFrameFolder, .path = Path("root")};
  ASSERT_OK(Pixels(pool, folder, {.size = kNative}).status());
  for (const absl::Status& status :
       {Pixels(pool, folder, {.frames = 2, .size = kNative}).status(), pool.Probe(video_).status(),
        pool.Probe({.path = Path("root/2.png")}).status(), pool.Probe(Cell("good")).status()}) {
    EXPECT_TRUE(absl::IsPermissionDenied(status)) << status;
  }
}

}  // namespace
}  // namespace vtrain::media
