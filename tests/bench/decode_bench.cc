// Decodes clips for decode_bench.py. Each line of input asks for some:
//   FRAMES SIZE OUTPUT COUNT, and then COUNT times FIRST_FRAME PATH, with the paths in quotes.
// The last clip's pixels go to OUTPUT. The answer is the seconds that the calls took.
#include <chrono>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

#include "common/file_system.h"
#include "common/status.h"
#include "worker/media/decoder_pool.h"

namespace vtrain::media {
namespace {

absl::Status Run() {
  DecoderPool pool({.programs = VT_PROGRAMS});
  Window window;
  std::string output;
  std::string rgb;
  for (int count = 0;
       std::cin >> window.frames >> window.size.height >> std::quoted(output) >> count;) {
    window.size.width = window.size.height;
    rgb.resize(window.bytes());
    const auto start = std::chrono::steady_clock::now();
    for (Location location;
         count-- > 0 && std::cin >> window.first_frame >> std::quoted(location.path);) {
      VT_RETURN_IF_ERROR(About(
          location.path, pool.Decode(location, window, reinterpret_cast<uint8_t*>(rgb.data()))));
    }
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (!output.empty()) VT_RETURN_IF_ERROR(FileSystem().WriteFile(output, rgb));
    std::cout << taken.count() << '\n' << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace vtrain::media

int main() {
  const absl::Status status = vtrain::media::Run();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
