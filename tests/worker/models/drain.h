#pragma once

#include <memory>
#include <vector>

#include "worker/models/streaming.h"

namespace vtrain::models {

// All that a stream gives for `x`, pushed a few frames at a time.
inline at::Tensor Drain(const std::unique_ptr<Stream>& stream, const at::Tensor& x,
                        int64_t per_push) {
  std::vector<at::Tensor> pieces;
  for (const at::Tensor& frames : x.split(per_push, 1)) pieces.push_back(stream->Push(frames));
  pieces.push_back(stream->Finish());
  std::erase_if(pieces, [](const at::Tensor& piece) { return !piece.defined(); });
  return at::cat(pieces, 1);
}

}  // namespace vtrain::models
