#include "client/vtctl/data_program.h"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <cstdio>
#include <iostream>
#include <mutex>
#include <thread>
#include <utility>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>

#include "client/vtctl/commands.h"
#include "client/vtctl/terminal.h"
#include "common/file_descriptor.h"
#include "common/input_file.h"
#include "common/progress_bar.h"
#include "common/status.h"
#include "common/stop_signals.h"
#include "common/subprocess.h"
#include "common/worker_exit.h"

namespace vtrain::vtctl {
namespace {

using namespace std::chrono_literals;

// Thread-safe.
class Bar {
 public:
  void Draw(int64_t done, int64_t total) {
    const std::lock_guard lock(mutex_);
    const Screen screen = Screen::Of(STDERR_FILENO);
    if (removed_ || !screen.is_terminal()) return;
    const std::string line = ProgressBar(done, total);
    std::cerr << absl::StrCat("\r", Truncated(line, screen.columns - 1), "\x1b[K");
    drawn_ = true;
  }

  // The next Draw puts the bar below it.
  void Say(const std::string& line) {
    const std::lock_guard lock(mutex_);
    if (removed_) return;
    std::cerr << absl::StrCat(std::exchange(drawn_, false) ? "\r\x1b[K" : "", line, "\n");
  }

  // For good.
  void Remove() {
    const std::lock_guard lock(mutex_);
    removed_ = true;
    if (std::exchange(drawn_, false)) std::cerr << "\r\x1b[K";
  }

 private:
  std::mutex mutex_;
  bool drawn_ = false;
  bool removed_ = false;
};

struct Pipe {
  FileDescriptor in, out;
};

absl::StatusOr<Pipe> NewPipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe");
  return Pipe{.in = {ends[1], "a pipe"}, .out = {ends[0], "a pipe"}};
}

// Follows the program's standard error: lines of progress, and at the end perhaps its error.
class ErrorStream {
 public:
  ErrorStream(FileDescriptor pipe, Bar& bar) : pipe_(std::move(pipe)), bar_(bar) {}

  // Waits a moment for more. False once the program has ended.
  bool Read() {
    pollfd wanted{.fd = pipe_.number(), .events = POLLIN};
    if (poll(&wanted, 1, /*milliseconds*/ 20) <= 0) return true;
    std::array<char, 4096> bytes{};
    const ssize_t size = read(pipe_.number(), bytes.data(), bytes.size());
    if (size <= 0) return false;
    unfinished_.append(bytes.data(), size);
    for (size_t end = 0; (end = unfinished_.find('\n')) != std::string::npos;) {
      TakeLine(unfinished_.substr(0, end));
      unfinished_.erase(0, end + 1);
    }
    return true;
  }

  const std::string& last_words() const { return last_words_; }

 private:
  void TakeLine(const std::string& line) {
    const std::vector<std::string_view> words = absl::StrSplit(line, ' ');
    uint32_t done = 0, total = 0;
    if (words.size() == 3 && words[0] == "progress" && absl::SimpleAtoi(words[1], &done) &&
        absl::SimpleAtoi(words[2], &total)) {
      bar_.Draw(done, total);
    } else if (words[0] == "downloading") {
      bar_.Say(line);
    } else {
      last_words_ = line;
    }
  }

  FileDescriptor pipe_;
  Bar& bar_;
  std::string unfinished_;
  std::string last_words_;
};

// It ends the process itself, since the main thread may be blocked on a pager.
[[noreturn]] void Interrupt(const Subprocess& child, ErrorStream& errors, Bar& bar) {
  bar.Remove();
  child.Signal(SIGTERM);
  const auto end = std::chrono::steady_clock::now() + 3s;
  while (errors.Read() && std::chrono::steady_clock::now() < end) {
  }
  // Unlike std::cerr, this does not first wait to flush standard output.
  std::fputs("vtctl: interrupted\n", stderr);
  std::_Exit(kInterrupted);
}

absl::Status Outcome(const std::string& program, const ExitStatus& exit,
                     const std::string& last_words) {
  if (exit.Is(worker_exit::kDone)) return absl::OkStatus();
  if (exit.Is(worker_exit::kBadJob)) return Invalid(last_words);
  if (exit.Is(worker_exit::kFailed)) return Refused(last_words);
  return Refused(program, " ", exit.Describe(), last_words.empty() ? "" : ": ", last_words);
}

}  // namespace

absl::Status RunProgram(const std::string& program, const std::vector<std::string>& arguments,
                        const google::protobuf::Message& request, google::protobuf::Message& answer,
                        const std::function<absl::Status()>& on_answer) {
  VT_ASSIGN_OR_RETURN(const FileDescriptor input, InputFile(request.SerializeAsString()));
  VT_ASSIGN_OR_RETURN(Pipe output, NewPipe());
  VT_ASSIGN_OR_RETURN(Pipe error_pipe, NewPipe());
  Command command{
      {SiblingProgram(program)}, {}, input.number(), output.in.number(), error_pipe.in.number()};
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  const StopSignals signals;
  VT_ASSIGN_OR_RETURN(Subprocess child, Subprocess::Start(command));
  output.in = FileDescriptor();
  error_pipe.in = FileDescriptor();

  Bar bar;
  ErrorStream errors(std::move(error_pipe.out), bar);
  std::jthread watcher([&](const std::stop_token& finished) {
    for (bool open = true; open || !finished.stop_requested(); open = errors.Read()) {
      if (signals.Wait(open ? 0ms : 5ms) != 0) Interrupt(child, errors, bar);
    }
  });
  absl::Status printed;
  google::protobuf::io::FileInputStream answers(output.out.number());
  for (answer.Clear(); printed.ok() && google::protobuf::util::ParseDelimitedFromZeroCopyStream(
                                           &answer, &answers, nullptr);
       answer.Clear()) {
    bar.Remove();
    printed = on_answer();
  }
  if (!printed.ok()) child.Signal(SIGKILL);
  watcher = {};
  bar.Remove();
  child.Wait();
  VT_RETURN_IF_ERROR(printed);
  return Outcome(program, *child.Poll(), errors.last_words());
}

}  // namespace vtrain::vtctl
