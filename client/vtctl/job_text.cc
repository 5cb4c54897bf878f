#include "client/vtctl/job_text.h"

#include <cmath>
#include <map>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/time/time.h>

#include "common/job_state.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

// Nothing for an empty value.
std::string Row(std::string_view label, std::string_view value) {
  return value.empty() ? "" : absl::StrFormat("%-12s%s\n", label, Printable(value));
}

std::string TimeText(const google::protobuf::Timestamp& time) {
  if (time.seconds() == 0) return "";
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixSeconds(time.seconds()),
                          absl::LocalTimeZone());
}

std::string StepText(const v1::Job& job) {
  const int total = job.total_steps();
  return absl::StrCat(job.state() == v1::JOB_STATE_SUCCEEDED ? total : job.last_step().step(), "/",
                      total);
}

std::string LossText(const v1::Job& job) {
  return job.has_last_step() ? absl::StrFormat("%.5g", job.last_step().loss()) : "";
}

}  // namespace

std::string DurationText(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return absl::StrFormat("%d:%02d", whole / 60, whole % 60);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string ScoresText(const v1::EvaluationCompleted& evaluation) {
  std::vector<std::string> scores;
  for (const auto& [name, value] :
       std::map<std::string, double>(evaluation.metrics().begin(), evaluation.metrics().end())) {
    if (name == "val/psnr") {
      scores.push_back(absl::StrFormat("PSNR %.2f dB", value));
    } else {
      scores.push_back(
          absl::StrFormat("%s %.3f", name == "val/ssim" ? "SSIM" : Printable(name), value));
    }
  }
  return absl::StrCat(absl::StrJoin(scores, ", "), " on ",
                      Counted(evaluation.clips(), "held-out clip"));
}

std::string JobResults(const v1::Job& job) {
  std::string text;
  if (job.has_last_evaluation()) {
    text += Row("Scores", absl::StrCat(ScoresText(job.last_evaluation()), " at step ",
                                       job.last_evaluation().step()));
  }
  text += Row("Model", job.model_path());
  for (const std::string& path : job.last_evaluation().sample_paths()) {
    text += Row(path.ends_with(".png") ? "Picture" : "Video", path);
  }
  return text;
}

std::string JobDetails(const v1::Job& job) {
  return absl::StrCat(
      Row("Id", job.id()), Row("Name", job.spec().name()), Row("State", StateName(job.state())),
      Row("Reason", job.message()), Row("Workers", absl::StrCat(job.spec().resources().workers())),
      Row("Attempts", absl::StrCat(job.attempt())), Row("Submitted", TimeText(job.create_time())),
      Row("Started", TimeText(job.start_time())), Row("Ended", TimeText(job.end_time())),
      Row("Step", StepText(job)), Row("Loss", LossText(job)), Row("Output", job.spec().output()),
      Row("Checkpoint", job.last_checkpoint().path()), JobResults(job));
}

std::string JobsTable(const std::vector<v1::Job>& jobs) {
  static constexpr char kFormat[] = "%-12s  %-10s  %-15s  %-10s  %-19s  %s\n";
  std::string table = absl::StrFormat(kFormat, "ID", "STATE", "STEP", "LOSS", "SUBMITTED", "NAME");
  for (const v1::Job& job : jobs) {
    absl::StrAppendFormat(&table, kFormat, Printable(job.id()), StateName(job.state()),
                          StepText(job), LossText(job), TimeText(job.create_time()),
                          Printable(job.spec().name()));
  }
  return table;
}

}  // namespace vtrain::vtctl
