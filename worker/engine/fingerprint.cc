#include "worker/engine/fingerprint.h"

#include <algorithm>
#include <bit>
#include <span>

#include "common/progress.h"
#include "common/random_key.h"

namespace vtrain::engine {

double Fingerprint(const checkpoint::NamedTensors& weights) {
  constexpr int64_t kWindow = 256;
  RandomKey key(0);
  for (const auto& [name, tensor] : weights) {
    key = key.With(name);
    const at::Tensor flat = tensor.flatten();
    const int64_t count = std::min(kWindow, flat.numel()), last = flat.numel() - count;
    for (const int64_t begin : {int64_t{0}, last / 2, last}) {
      const at::Tensor window = flat.narrow(0, begin, count).to(at::kFloat).contiguous();
      for (const float value : std::span(window.const_data_ptr<float>(), count)) {
        key = key.With(std::bit_cast<uint32_t>(value));
      }
    }
    progress::Tick();
  }
  // 48 bits, which a double holds exactly.
  return static_cast<double>(key.value() >> 16);
}

}  // namespace vtrain::engine
