// `vtctl check`: all that can be known of a job before it is given slots.
#include <unistd.h>

#include <iostream>

#include <absl/strings/str_format.h>

#include "client/vtctl/commands.h"
#include "client/vtctl/data_program.h"
#include "client/vtctl/data_text.h"
#include "client/vtctl/job_text.h"
#include "common/status.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "common/worker_exit.h"
#include "vtrain/v1/job_check.pb.h"

namespace vtrain::vtctl {
namespace {

absl::StatusOr<v1::MemoryEstimate> Estimate(const v1::JobSpec& spec, const std::string& how) {
  VT_ASSIGN_OR_RETURN(const Captured answer,
                      RunAndCapture({SiblingProgram("vt-worker"), "check", "--estimate=" + how},
                                    spec.SerializeAsString(), [] { return false; }));
  if (answer.exit.Is(worker_exit::kBadJob)) return Invalid(answer.output);
  v1::MemoryEstimate memory;
  if (answer.exit.Is(worker_exit::kDone) && memory.ParseFromString(answer.output)) return memory;
  return Refused("vt-worker ", answer.exit.Describe());
}

absl::StatusOr<v1::DataReport> ReportOnData(const v1::JobSpec& spec) {
  v1::DataReport report, piece;
  const auto take = [&] {
    report.MergeFrom(piece);
    while (report.files_size() > kProblemsShown) report.mutable_files()->RemoveLast();
    return absl::OkStatus();
  };
  VT_RETURN_IF_ERROR(RunDataProgram({"check", "--only-problems"}, spec, piece, take));
  return report;
}

std::string MemoryText(const v1::MemoryEstimate& memory) {
  std::string text = absl::StrFormat(
      "\nMemory of each of %s, for %.3gM parameters\n  Model state  %s\n",
      Counted(memory.workers(), "worker"), static_cast<double>(memory.parameters()) / 1e6,
      BytesText(memory.state_bytes()));
  if (!memory.device().empty()) {
    absl::StrAppendFormat(
        &text, "  Activations  %s, in a step of %s that took %.2g s on the %s\n  Together     %s\n",
        BytesText(memory.activation_bytes()), memory.largest_shape(), memory.step_seconds(),
        memory.device() == "cpu" ? "CPU" : "GPU",
        BytesText(memory.state_bytes() + memory.activation_bytes()));
  }
  return absl::StrCat(text, "  On the host  ", BytesText(memory.host_bytes()),
                      " more, for checkpoints and frames\n");
}

absl::Status CheckResolved(const Arguments& arguments, const v1::JobSpec& spec) {
  v1::JobCheck check;
  VT_ASSIGN_OR_RETURN(*check.mutable_memory(), Estimate(spec, "state"));
  VT_ASSIGN_OR_RETURN(*check.mutable_data(), ReportOnData(spec));
  if (!arguments.json()) {
    VT_RETURN_IF_ERROR(Write(ReportText(check.data(), Screen::Of(STDOUT_FILENO))));
  }
  if (!arguments.quick) {
    std::cerr << "Trying a step of " << check.memory().largest_shape() << " (--quick skips it)\n";
    VT_ASSIGN_OR_RETURN(*check.mutable_memory(), Estimate(spec, "trial"));
  }
  return Print(arguments, check, MemoryText(check.memory()));
}

}  // namespace

absl::Status Check(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(const spec::LoadedSpec loaded, LoadAndResolve(arguments));
  return loaded.Locate(CheckResolved(arguments, loaded.spec));
}

}  // namespace vtrain::vtctl
