#include "server/jobs/admission.h"

#include <thread>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>

#include "common/spec_combinations.h"
#include "common/spec_fields.h"
#include "common/spec_rules.h"
#include "common/status.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "common/worker_exit.h"
#include "server/jobs/indexer.h"

namespace vtrain::server {
namespace {

absl::Status CheckFits(const v1::JobSpec& spec, int slots) {
  const std::vector<int> counts = spec::WorkerCounts(spec);
  if (counts.back() <= slots) return absl::OkStatus();
  return Invalid(spec.resources().has_min_workers() ? "resources.min_workers" : "resources.workers",
                 ": ", counts.back(), " workers can never run here; the server has ",
                 Counted(slots, "slot"));
}

absl::Status CheckModel(const std::filesystem::path& worker, const v1::JobSpec& spec,
                        const PathRoots& roots, const std::function<bool()>& abandoned) {
  if (worker.empty()) return absl::OkStatus();
  std::vector<std::string> command = roots.Flags();
  command.insert(command.begin(), {worker, "check"});
  VT_ASSIGN_OR_RETURN(const Captured check,
                      RunAndCapture(command, spec.SerializeAsString(), abandoned));
  if (check.exit.Is(worker_exit::kDone)) return absl::OkStatus();
  if (check.exit.Is(worker_exit::kBadJob)) return Invalid(check.output);
  return absl::InternalError(absl::StrCat("the check of the job ", check.exit.Describe(), ": ",
                                          absl::StripAsciiWhitespace(check.errors)));
}

}  // namespace

absl::StatusOr<v1::Job> Admission::Submit(const v1::SubmitJobRequest& request, const Caller& caller,
                                          const std::function<bool()>& abandoned) {
  constexpr size_t kLongestRequestId = 1000;
  if (request.request_id().size() > kLongestRequestId) {
    return Invalid("request_id: is longer than ", kLongestRequestId, " bytes");
  }
  Submission submission{.owner = caller.user, .request_id = request.request_id()};
  VT_ASSIGN_OR_RETURN(submission.spec, spec::Resolve(request.spec()));
  VT_RETURN_IF_ERROR(CheckAllowed(submission.spec, caller));
  VT_ASSIGN_OR_RETURN(std::optional<v1::Job> earlier, jobs_.Lookup(submission));
  if (!earlier) {
    const absl::Status checked = CheckFiles(submission, abandoned);
    if (checked.ok() && !request.validate_only()) return jobs_.Add(submission);
    // The check may have tripped over the job that a concurrent retry of this request started.
    VT_ASSIGN_OR_RETURN(earlier, jobs_.Lookup(submission));
    if (!earlier) VT_RETURN_IF_ERROR(checked);
  }
  if (!request.validate_only()) return *earlier;
  v1::Job job;
  *job.mutable_spec() = submission.spec;
  return job;
}

absl::Status Admission::CheckPriority(int priority, const Caller& caller) const {
  const v1::Rule& rule = spec::RuleOf(*v1::JobSpec::descriptor()->FindFieldByName("priority"));
  if (priority < rule.min() || priority > rule.max()) {
    return Invalid("priority: must be from ", rule.min(), " to ", rule.max(), ", not ", priority);
  }
  if (priority <= options_.max_user_priority || caller.role == v1::ROLE_ADMIN) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(
      absl::StrCat("priority: only an admin may set more than ", options_.max_user_priority));
}

absl::Status Admission::CheckAllowed(const v1::JobSpec& spec, const Caller& caller) const {
  VT_RETURN_IF_ERROR(CheckPriority(spec.priority(), caller));
  const PathRoots roots = options_.roots.For(caller.user);
  for (const auto& [key, path] : spec::LocalPaths(spec)) {
    const bool written = key == "output" || key.ends_with(".encoders.cache");
    const Access access = written ? Access::kWrite : Access::kRead;
    VT_RETURN_IF_ERROR(About(key, roots.Check(path, access)));
  }
  return absl::OkStatus();
}

absl::Status Admission::CheckFiles(Submission& submission, const std::function<bool()>& abandoned) {
  VT_RETURN_IF_ERROR(CheckFits(submission.spec, options_.slots));
  std::unique_lock lock(mutex_);
  Turns& turns = turns_[submission.owner];
  lock.unlock();
  while (!turns.try_acquire_for(std::chrono::milliseconds(200))) {
    if (abandoned()) return absl::CancelledError();
  }
  const absl::Cleanup release = [&] { turns.release(); };
  constexpr int kSecondsForData = 3;
  const PathRoots roots = options_.roots.For(submission.owner);
  if (options_.data_program.empty()) {
    submission.indexed = true;
    return CheckModel(options_.worker, submission.spec, roots, abandoned);
  }
  VT_ASSIGN_OR_RETURN(IndexProcess index, StartIndexing(options_.data_program, submission.spec,
                                                        roots, kSecondsForData));
  VT_RETURN_IF_ERROR(CheckModel(options_.worker, submission.spec, roots, abandoned));
  std::optional<absl::Status> outcome;
  for (outcome = index.Poll(); !outcome; outcome = index.Poll()) {
    if (abandoned()) return absl::CancelledError();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  submission.indexed = outcome->ok();
  return absl::IsCancelled(*outcome) ? absl::OkStatus() : *outcome;
}

}  // namespace vtrain::server
