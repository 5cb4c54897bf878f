#include "server/jobs/admission.h"

#include <absl/strings/ascii.h>

#include "common/spec_rules.h"
#include "common/status.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "common/worker_exit.h"

namespace vtrain::server {

absl::Status CheckFits(int workers, int slots) {
  if (workers <= slots) return absl::OkStatus();
  return Invalid("resources.workers: ", workers, " workers can never run here; the server has ",
                 Counted(slots, "slot"));
}

absl::StatusOr<v1::Job> Admission::Submit(const v1::JobSpec& submitted,
                                          const std::string& request_id,
                                          const std::function<bool()>& abandoned) const {
  VT_ASSIGN_OR_RETURN(const v1::JobSpec spec, spec::Resolve(submitted));
  VT_ASSIGN_OR_RETURN(std::optional<v1::Job> earlier, jobs_.Lookup(spec, request_id));
  if (earlier) return *earlier;
  const absl::Status checked = Check(spec, abandoned);
  if (checked.ok()) return jobs_.Add(spec, request_id);
  // The check may have tripped over the job that a concurrent retry of this request started.
  VT_ASSIGN_OR_RETURN(earlier, jobs_.Lookup(spec, request_id));
  if (earlier) return *earlier;
  return checked;
}

absl::Status Admission::Check(const v1::JobSpec& spec,
                              const std::function<bool()>& abandoned) const {
  VT_RETURN_IF_ERROR(CheckFits(spec.resources().workers(), slots_));
  VT_ASSIGN_OR_RETURN(const Captured check,
                      RunAndCapture({worker_, "check"}, spec.SerializeAsString(), abandoned));
  if (check.exit.Is(worker_exit::kDone)) return absl::OkStatus();
  if (check.exit.Is(worker_exit::kBadJob)) return Invalid(check.output);
  return absl::InternalError(absl::StrCat("the check of the job ", check.exit.Describe(), ": ",
                                          absl::StripAsciiWhitespace(check.errors)));
}

}  // namespace vtrain::server
