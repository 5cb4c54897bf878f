#pragma once

#include <cstdint>
#include <vector>

#include <ATen/ATen.h>

namespace vtrain::models {

// Frames of [B, T, H, W, C], first in and first out. An undefined tensor stands for no frames.
class FrameQueue {
 public:
  int64_t size() const { return size_; }

  void Push(const at::Tensor& frames) {
    if (!frames.defined() || frames.size(1) == 0) return;
    pieces_.push_back(frames);
    size_ += frames.size(1);
  }

  // Up to `count` frames.
  at::Tensor Peek(int64_t count) {
    if (size_ == 0) return {};
    if (pieces_.size() > 1) pieces_ = {at::cat(pieces_, 1)};
    return pieces_.front().slice(1, 0, count);
  }

  at::Tensor Pop(int64_t count) {
    const at::Tensor all = Peek(size_);
    if (!all.defined()) return {};
    *this = {};
    Push(all.slice(1, count));
    return all.slice(1, 0, count);
  }

 private:
  std::vector<at::Tensor> pieces_;
  int64_t size_ = 0;
};

}  // namespace vtrain::models
