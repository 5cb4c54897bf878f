// libFuzzer's entry. $VT_FUZZ_TARGET names the parser.
#include <cstdint>
#include <string>

#include "common/text.h"
#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::string target = vtrain::Environment("VT_FUZZ_TARGET");
  vtrain::fuzz::Run(target, {reinterpret_cast<const char*>(data), size}).IgnoreError();
  return 0;
}
