#include "worker/rank.h"

#include <chrono>
#include <thread>

#include <ATen/detail/CUDAHooksInterface.h>
#include <absl/strings/str_format.h>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "common/progress.h"
#include "common/spec_writer.h"
#include "common/status.h"
#include "worker/engine/trainer.h"
#include "worker/nccl_checks.h"
#include "worker/preflight.h"
#include "worker/process_setup.h"
#include "worker/recipes/registry.h"
#include "worker/report/rank_status.h"

namespace vtrain::worker {

absl::StatusOr<v1::JobSpec> Rank::Meet() {
  if (options_.device.is_cuda()) {
    VT_RETURN_IF_ERROR(NcclSetting::OfThisMachine().Check(options_.machine_workers));
    report::WatchGpu(options_.device.index());
  }
  VT_RETURN_IF_ERROR(About("--host", CheckOwnAddress(options_.host)));
  membership_.host = options_.host;
  membership_.rank = options_.rank;
  membership_.size = options_.workers;
  // NCCL connects at the first collective, so ranks wait on the store for all that rank 0 does
  // first.
  c10d::TCPStoreOptions store{
      .isServer = options_.rank == 0, .waitWorkers = false, .timeout = membership_.timeout};
  v1::Rendezvous own;
  if (store.isServer) {
    VT_ASSIGN_OR_RETURN(const BoundSocket bound, BindTo(options_.host, 0));
    store.masterListenFd = bound.descriptor;
    store.port = bound.port;
    membership_.store = c10::make_intrusive<c10d::TCPStore>(membership_.host, store);
    own.set_host(membership_.host);
    own.set_port(store.port);
  }
  VT_ASSIGN_OR_RETURN(const v1::JoinResponse joined,
                      link_.Join(store.isServer ? &own : nullptr, StopRequested));
  if (!store.isServer) {
    store.port = joined.rendezvous().port();
    membership_.store = c10::make_intrusive<c10d::TCPStore>(joined.rendezvous().host(), store);
  }
  group_ = parallel::Group::Connect(membership_, options_.device);
  return joined.spec();
}

absl::Status Rank::ClaimOutput(v1::JobSpec& spec) {
  const checkpoint::RunFolder run(spec.output());
  VT_RETURN_IF_ERROR(About("output", run.CheckUsable()));
  // The workers of a `vtctl run` that was killed may still be saving.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(10);
  absl::StatusOr<checkpoint::Attempt> attempt = checkpoint::Attempt::Claim(files_, run);
  if (absl::IsUnavailable(attempt.status()))
    link_.Notice(absl::StrCat("waiting: ", attempt.status().message()));
  while (absl::IsUnavailable(attempt.status()) && std::chrono::steady_clock::now() < deadline) {
    if (StopRequested()) return absl::CancelledError("stopped before training");
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    progress::Tick();
    attempt = checkpoint::Attempt::Claim(files_, run);
  }
  VT_ASSIGN_OR_RETURN(attempt_, std::move(attempt));
  // Much may have changed while the job was queued.
  VT_ASSIGN_OR_RETURN(spec, Preflight(spec));
  const std::string yaml = spec::ToYaml(spec);
  VT_RETURN_IF_ERROR(attempt_->Keep("spec.yaml", yaml));
  return attempt_->CommitFile(run.root() / "spec.yaml", yaml);
}

absl::Status Rank::Run() {
  VT_ASSIGN_OR_RETURN(v1::JobSpec spec, Meet());
  if (options_.rank == 0) VT_RETURN_IF_ERROR(ClaimOutput(spec));
  if (!spec.ParseFromString(group_->FromRankZero(spec.SerializeAsString()))) {
    return absl::InternalError("rank 0 sent a spec that cannot be read");
  }
  const int64_t attempt = group_->FromRankZero(attempt_ ? attempt_->number() : 0);
  VT_RETURN_IF_ERROR(RedirectOutput(
      absl::StrFormat("%s/logs/attempt-%d-rank-%d.log", spec.output(), attempt, options_.rank)));
  if (options_.rank == 0 && options_.device.is_cpu() && at::detail::getCUDAHooks().isBuilt()) {
    link_.Notice("this CUDA build found no usable GPU, so it trains on the CPU; check the driver");
  }
  const v1::JobSpec resolved = spec;
  VT_ASSIGN_OR_RETURN(const auto recipe, recipes::Create(spec, &resolved));
  VT_RETURN_IF_ERROR(engine::Train({spec, *recipe, *group_, attempt_ ? &*attempt_ : nullptr, files_,
                                    link_, StopRequested, TakeSaveRequest}));
  group_->Close();
  return absl::OkStatus();
}

}  // namespace vtrain::worker
