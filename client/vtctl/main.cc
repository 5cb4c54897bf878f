// vtctl: the command line of vtrain.
#include <absl/log/globals.h>
#include <absl/log/initialize.h>

#include "client/vtctl/command_line.h"

int main(int argc, char** argv) {
  // gRPC's own log lines would only repeat our one message.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  return vtrain::vtctl::RunCommandLine({argv + 1, argv + argc}, VT_VERSION);
}
