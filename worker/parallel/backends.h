// The two c10d backends. Both block until every rank has connected, at the latest on first use.
#pragma once

#include <chrono>
#include <string>

#include <ATen/ATen.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace vtrain::parallel {

struct Membership {
  c10::intrusive_ptr<c10d::Store> store;
  int rank = 0;
  int size = 1;
  // The address on which this rank listens for its peers.
  std::string host = "127.0.0.1";
  // How long a collective waits for a peer. It is only the last resort: it cannot tell a slow peer
  // from a stuck one, as the coordinator's watchdog can.
  std::chrono::milliseconds timeout = std::chrono::hours(12);
};

c10::intrusive_ptr<c10d::Backend> CreateGlooBackend(const Membership& membership);

// Defined in the CUDA build only. Also makes `device` the calling thread's current one.
c10::intrusive_ptr<c10d::Backend> CreateNcclBackend(const Membership& membership,
                                                    at::Device device);

}  // namespace vtrain::parallel
