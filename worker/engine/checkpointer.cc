#include "worker/engine/checkpointer.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include <ATen/Parallel.h>
#include <absl/time/clock.h>

#include "common/status.h"
#include "worker/checkpoint/checkpoint.h"

namespace vtrain::engine {
namespace {

absl::Status Result(const std::shared_future<absl::Status>& work) {
  return work.valid() ? work.get() : absl::OkStatus();
}

// memcpy's streaming stores make it a third faster than copy_ on buffers this large.
void Copy(const at::Tensor& from, const at::Tensor& to) {
  if (!from.is_cpu()) return static_cast<void>(to.copy_(from));
  at::parallel_for(0, from.numel(), 1 << 20, [&](int64_t begin, int64_t end) {
    std::copy(from.const_data_ptr<float>() + begin, from.const_data_ptr<float>() + end,
              to.mutable_data_ptr<float>() + begin);
  });
}

bool IsFinite(const at::Tensor& flat) {
  const auto [lowest, highest] = flat.aminmax();
  return std::isfinite(lowest.item<float>()) && std::isfinite(highest.item<float>());
}

}  // namespace

Checkpointer::Checkpointer(Stepper& stepper, parallel::Group group, FileSystem& files,
                           std::filesystem::path staging, Commit commit)
    : stepper_(stepper),
      group_(std::move(group)),
      files_(files),
      staging_(std::move(staging)),
      commit_(std::move(commit)),
      shards_(stepper.sharder().mesh().options.shard_ranks) {
  if (!Writes()) return;
  // Touched now, so that a lack of memory shows before training and not at the first save.
  for (const PartState& part : stepper.parts()) {
    for (const auto& [kind, live] : part.Buffers()) {
      host_buffers_[part.name()][kind] = at::zeros(
          live.sizes(), live.options().device(at::kCPU).pinned_memory(group_.device().is_cuda()));
    }
  }
}

Checkpointer::~Checkpointer() {
  abandoned_ = true;
  for (const auto* work : {&written_, &committed_}) {
    if (work->valid()) work->wait();
  }
}

absl::Status Checkpointer::Begin(checkpoint::Snapshot snapshot) {
  // Its collectives also wait for the device, so offloaded moments have arrived.
  VT_RETURN_IF_ERROR(Finish());
  if (!Writes()) return absl::OkStatus();
  const absl::Time begun = absl::Now();
  snapshot_ = std::move(snapshot);
  snapshot_.counters.merge(stepper_.Counters());
  for (const PartState& part : stepper_.parts()) {
    NamedTensors& copies = host_buffers_[part.name()];
    for (const auto& [kind, live] : part.Buffers()) Copy(live, copies.at(kind));
    snapshot_.parts[part.name()] = part.Describe(copies);
  }
  written_ = std::async(std::launch::async, [this] { return Write(); });
  if (group_.rank() != 0) return absl::OkStatus();
  committed_ = std::async(std::launch::async, [this, begun, written = written_] {
    VT_RETURN_IF_ERROR(written.get());
    return commit_(snapshot_, shards_, begun, [this] { return abandoned_.load(); });
  });
  return absl::OkStatus();
}

absl::Status Checkpointer::Write() const {
  for (const auto& [part, copies] : host_buffers_) {
    for (const auto& [kind, flat] : copies) {
      if (IsFinite(flat)) continue;
      return Invalid("step ", snapshot_.step, " was not saved, because the ", kind, " of ", part,
                     " are not finite; lower optimizer.lr, and run the job again");
    }
  }
  return checkpoint::WriteShard(files_, staging_, snapshot_, {group_.rank(), shards_});
}

absl::Status Checkpointer::Finish() {
  // Rank 0 can only finish after the others, so the two stages are agreed on in turn.
  for (std::shared_future<absl::Status>* work : {&written_, &committed_}) {
    // A rank that fails leaves, which ends the attempt with its error as the first cause.
    VT_RETURN_IF_ERROR(Result(*work));
    group_.Barrier();
  }
  return absl::OkStatus();
}

absl::Status Checkpointer::Poll() const {
  for (const auto* work : {&written_, &committed_}) {
    const bool done =
        work->valid() && work->wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    if (done) VT_RETURN_IF_ERROR(work->get());
  }
  return absl::OkStatus();
}

}  // namespace vtrain::engine
