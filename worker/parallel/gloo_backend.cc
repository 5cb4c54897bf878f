#define USE_C10D_GLOO

#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "worker/parallel/backends.h"

namespace vtrain::parallel {

c10::intrusive_ptr<c10d::Backend> CreateGlooBackend(const Membership& membership) {
  auto options = c10d::ProcessGroupGloo::Options::create(membership.timeout);
  options->devices.push_back(c10d::ProcessGroupGloo::createDeviceForHostname(membership.host));
  return c10::make_intrusive<c10d::ProcessGroupGloo>(membership.store, membership.rank,
                                                     membership.size, options);
}

}  // namespace vtrain::parallel
