// weights_probe RESULT SOURCE[#ENTRY]...: reads each source, and prints a line of JSON with its
// error, or with its tensors' types. RESULT gets the last source's tensors, as float64.
#include <iostream>

#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "common/status.h"
#include "common/text.h"
#include "tests/support/must.h"
#include "worker/checkpoint/weights_source.h"

namespace vtrain::checkpoint {
namespace {

absl::StatusOr<NamedTensors> Read(const std::string& argument) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(argument, '#');
  VT_ASSIGN_OR_RETURN(const NamedTensors all, ReadWeights(parts.first, [] { return false; }));
  return parts.second.empty() ? all : SelectEntry(all, parts.second);
}

// Converting touches every element.
NamedTensors Report(const absl::StatusOr<NamedTensors>& read) {
  nlohmann::json line{{"error", ValidUtf8(read.status().message())}};
  NamedTensors converted;
  for (const auto& [name, tensor] : read.value_or(NamedTensors())) {
    line["types"][name] = c10::toString(tensor.scalar_type());
    converted[name] = tensor.to(at::kDouble);
  }
  std::cout << line << "\n";
  return converted;
}

}  // namespace
}  // namespace vtrain::checkpoint

int main(int argc, char** argv) {
  using namespace vtrain;
  checkpoint::NamedTensors last;
  for (int i = 2; i < argc; ++i) last = checkpoint::Report(checkpoint::Read(argv[i]));
  const auto file = test::Must(FileSystem().Open(argv[1], FileSystem::Mode::kReplace));
  CHECK_OK(checkpoint::WriteSafetensors(last, *file));
}
