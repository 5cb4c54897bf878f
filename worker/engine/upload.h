#pragma once

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "worker/data/batch.h"

namespace vtrain::engine {

// Copies micro-batches to a device. A GPU has a stream for that, so a copy runs beside the work
// that was queued before it.
class Uploader {
 public:
  explicit Uploader(at::Device device)
      : device_(device),
        backend_(device.type()),
        copies_(device.is_cuda() ? backend_.getStreamFromGlobalPool(device)
                                 : backend_.getStream(device)) {}

  data::Batch operator()(data::Batch batch) const {
    if (!device_.is_cuda()) return data::ToDevice(std::move(batch), device_);
    const c10::Stream compute = backend_.getStream(device_);
    const c10::StreamGuard guard(copies_);
    batch = data::ToDevice(std::move(batch), device_);
    c10::Event copied(device_.type());
    copied.record(copies_);
    copied.block(compute);
    // Otherwise the next copy could take their memory while the step still reads it.
    for (const auto& [name, field] : batch) {
      if (field.is_cuda()) field.record_stream(compute);
    }
    return batch;
  }

 private:
  at::Device device_;
  c10::impl::VirtualGuardImpl backend_;
  c10::Stream copies_;
};

}  // namespace vtrain::engine
