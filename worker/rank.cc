#include "worker/rank.h"

#include <chrono>
#include <cstdio>
#include <thread>

#include <ATen/detail/CUDAHooksInterface.h>
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>

#include "common/progress.h"
#include "common/spec_writer.h"
#include "common/status.h"
#include "worker/checkpoint/download_progress.h"
#include "worker/engine/trainer.h"
#include "worker/nccl_checks.h"
#include "worker/preflight.h"
#include "worker/process_setup.h"
#include "worker/recipes/registry.h"
#include "worker/rendezvous_store.h"
#include "worker/report/rank_status.h"

namespace vtrain::worker {

absl::Status Rank::Join(report::CoordinatorLink& link) {
  VT_RETURN_IF_ERROR(About("--host", CheckOwnAddress(options_.host)));
  claimant_ = {link.worker().job_id(), link.worker().attempt()};
  const bool serves = options_.rank == 0;
  v1::Rendezvous own;
  if (serves) {
    VT_ASSIGN_OR_RETURN(const auto served, ServeStore(options_.host, 0));
    own.set_host(options_.host);
    own.set_port(served->getPort());
    store_ = served;
  }
  VT_ASSIGN_OR_RETURN(const v1::JoinResponse joined,
                      link.Join(serves ? &own : nullptr, StopRequested));
  if (!serves) store_ = ReachStore(joined.rendezvous().host(), joined.rendezvous().port());
  return Run(store_, joined.spec());
}

absl::Status Rank::ClaimOutput(v1::JobSpec& spec) {
  const checkpoint::RunFolder run(spec.output());
  VT_RETURN_IF_ERROR(About("output", run.CheckUsable()));
  // The workers of a `vtctl run` that was killed may still be saving.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(10);
  absl::StatusOr<checkpoint::Attempt> attempt = checkpoint::Attempt::Claim(files_, run, claimant_);
  if (absl::IsUnavailable(attempt.status()))
    events_.Notice(absl::StrCat("waiting: ", attempt.status().message()));
  while (absl::IsUnavailable(attempt.status()) && std::chrono::steady_clock::now() < deadline) {
    if (StopRequested()) return absl::CancelledError("stopped before training");
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    progress::Tick();
    attempt = checkpoint::Attempt::Claim(files_, run, claimant_);
  }
  VT_ASSIGN_OR_RETURN(attempt_, std::move(attempt));
  // Much may have changed while the job was queued.
  VT_ASSIGN_OR_RETURN(spec, Preflight(spec));
  const std::string yaml = spec::ToYaml(spec);
  VT_RETURN_IF_ERROR(attempt_->Keep("spec.yaml", yaml));
  return attempt_->CommitFile(run.root() / "spec.yaml", yaml);
}

absl::Status Rank::Run(c10::intrusive_ptr<c10d::Store> store, v1::JobSpec spec) {
  if (options_.device.is_cuda()) {
    VT_RETURN_IF_ERROR(NcclSetting::OfThisMachine().Check(options_.machine_workers));
    report::WatchGpu(options_.device.index());
  }
  // NCCL warns there, and a rank that fails or is killed flushes nothing.
  setlinebuf(stdout);
  // Any rank may be the one that downloads.
  checkpoint::OnDownloadProgress([this](const std::string& line) { events_.Notice(line); });
  const absl::Cleanup stop_listening = [] { checkpoint::OnDownloadProgress({}); };
  store_ = std::move(store);
  group_ = parallel::Group::Connect({store_, options_.rank, options_.workers, options_.host},
                                    options_.device);
  if (options_.rank == 0) VT_RETURN_IF_ERROR(ClaimOutput(spec));
  if (!spec.ParseFromString(group_->FromRankZero(spec.SerializeAsString()))) {
    return absl::InternalError("rank 0 sent a spec that cannot be read");
  }
  const int64_t attempt = group_->FromRankZero(attempt_ ? attempt_->number() : 0);
  VT_RETURN_IF_ERROR(RedirectOutput(
      absl::StrFormat("%s/logs/attempt-%d-rank-%d.log", spec.output(), attempt, options_.rank)));
  if (options_.rank == 0 && options_.device.is_cpu() && at::detail::getCUDAHooks().isBuilt()) {
    events_.Notice(
        "this CUDA build found no usable GPU, so it trains on the CPU; check the driver");
  }
  const v1::JobSpec resolved = spec;
  VT_ASSIGN_OR_RETURN(const auto recipe, recipes::Create(spec, &resolved));
  VT_RETURN_IF_ERROR(engine::Train({spec, *recipe, *group_, attempt_ ? &*attempt_ : nullptr, files_,
                                    events_, StopRequested, TakeSaveRequest}));
  group_->Close();
  return absl::OkStatus();
}

}  // namespace vtrain::worker
