// Stands in for `vt-data decode`. A cell holds the whole file, and its column says how to misbehave
// on the way to it.
#include <chrono>
#include <csignal>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "common/file_descriptor.h"
#include "common/progress.h"
#include "worker/media/decoder_server.h"

namespace vtrain::media {
namespace {

void KeepMoving(int64_t milliseconds) {
  for (int64_t i = 0; i < milliseconds; ++i, progress::Tick()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

absl::StatusOr<std::string> ReadCell(const Location& location) {
  if (location.column == "crash") std::raise(SIGKILL);
  if (location.column == "slow") KeepMoving(600);
  if (location.column == "endless") KeepMoving(INT64_MAX);
  if (location.column == "swell") {
    std::vector<std::string> held;
    for (; held.size() < 256; KeepMoving(1)) held.emplace_back(1 << 20, 'x');
  }
  return ReadFile(location.path);
}

}  // namespace
}  // namespace vtrain::media

int main(int argc, char** argv) {
  if (argc != 2 || std::string_view(argv[1]) != "decode") return 2;
  return vtrain::media::ServeDecoder(vtrain::media::ReadCell);
}
