#pragma once

#include <utility>

#include "worker/nn/block.h"

namespace vtrain::program {

// A block at the seam that runs whatever it is handed. A submodule may be called several times, on
// other sizes and with other nodes, and recomputation must repeat the very call. So the work
// travels with the inputs, and lives as long as autograd keeps those.
class ProgramBlock final : public nn::Block {
 public:
  static nn::Tensors Call(const nn::Block& block, nn::Tensors inputs, Function work) {
    inputs.push_back(at::from_blob(
        new Function(std::move(work)), {1}, [](void* held) { delete static_cast<Function*>(held); },
        at::device(at::kCPU).dtype(at::kByte)));
    return block.Run(inputs);
  }

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override {
    const auto& work = *static_cast<const Function*>(inputs.back().const_data_ptr());
    return work({inputs.begin(), inputs.end() - 1});
  }
};

}  // namespace vtrain::program
