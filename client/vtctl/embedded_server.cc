#include "client/vtctl/embedded_server.h"

#include <chrono>
#include <thread>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/file_descriptor.h"
#include "common/status.h"

namespace vtrain::vtctl {

absl::StatusOr<std::unique_ptr<EmbeddedServer>> EmbeddedServer::Start(
    const v1::Resources& resources) {
  std::vector<std::string> arguments = {SiblingProgram("vt-server"), "--embedded",
                                        "--listen=127.0.0.1:0",
                                        absl::StrCat("--slots=", resources.workers())};
  if (resources.has_min_workers()) {
    arguments.push_back(absl::StrCat("--min-slots=", resources.min_workers()));
  }
  VT_ASSIGN_OR_RETURN(const FileDescriptor output, FileDescriptor::Anonymous());
  VT_ASSIGN_OR_RETURN(Subprocess process, Subprocess::Start({.arguments = std::move(arguments),
                                                             .output = output.number(),
                                                             .errors = output.number()}));
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    const std::optional<ExitStatus> exit = process.Poll();
    VT_ASSIGN_OR_RETURN(const std::string text, output.ReadAll());
    for (std::string_view line : absl::StrSplit(text, '\n')) {
      if (exit || !absl::ConsumePrefix(&line, "listening on ")) continue;
      return std::make_unique<EmbeddedServer>(std::move(process),
                                              std::string(line.substr(0, line.find(' '))));
    }
    if (!exit) continue;
    if (text.empty()) return Refused("vt-server ", exit->Describe());
    return Refused(absl::StripPrefix(absl::StripAsciiWhitespace(text), "vt-server: "));
  }
}

EmbeddedServer::~EmbeddedServer() {
  process_.Signal(SIGTERM);
  process_.Wait();
}

void EmbeddedServer::Abort() { process_.Signal(SIGQUIT); }

}  // namespace vtrain::vtctl
