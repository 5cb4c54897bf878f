#include "client/vtctl/job_text.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

#include "common/job_state.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

// Nothing for an empty value.
std::string Row(std::string_view label, std::string_view value) {
  return value.empty() ? "" : absl::StrFormat("%-12s%s\n", label, Printable(value));
}

std::string StepText(const v1::Job& job) {
  const int total = job.total_steps();
  return absl::StrCat(job.state() == v1::JOB_STATE_SUCCEEDED ? total : job.last_step().step(), "/",
                      total);
}

std::string LossText(const v1::Job& job) {
  return job.has_last_step() ? NumberText(job.last_step().loss()) : "";
}

// "loading weights" for ACTIVITY_LOADING_WEIGHTS.
std::string EnumWords(std::string_view name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(name.substr(name.find('_') + 1)), {{"_", " "}});
}

Style StyleOf(v1::JobState state) {
  if (state == v1::JOB_STATE_RUNNING) return Style::kCyan;
  if (state == v1::JOB_STATE_SUCCEEDED) return Style::kGreen;
  if (state == v1::JOB_STATE_FAILED) return Style::kRed;
  return IsFinal(state) ? Style::kPlain : Style::kYellow;
}

std::string WorkersText(const v1::Resources& resources) {
  if (!resources.has_min_workers()) return absl::StrCat(resources.workers());
  return absl::StrCat(resources.min_workers(), " to ", resources.workers());
}

std::string_view KindOfSample(std::string_view path) {
  if (path.ends_with(".txt")) return "Caption";
  return path.ends_with(".png") ? "Picture" : "Video";
}

// Of those that were generated, such as "2 sample videos, 1 sample caption".
std::string CountSamples(const v1::EvaluationCompleted& evaluation) {
  std::vector<std::string> counts;
  for (const std::string_view kind : {"Video", "Picture", "Caption"}) {
    const auto count =
        std::ranges::count_if(evaluation.sample_paths(), [&](const std::string& path) {
          return KindOfSample(path) == kind && !path.ends_with("-videos.png");
        });
    if (count > 0) counts.push_back(Counted(count, "sample " + absl::AsciiStrToLower(kind)));
  }
  return counts.empty() ? "no samples" : absl::StrJoin(counts, ", ");
}

std::string RanksTable(const v1::Job& job, const Screen& screen) {
  Table table({"RANK", "PID", "ACTIVITY", "STEP", "COMPUTE/STEP", "DATA-WAIT/STEP"});
  for (const v1::RankStatus& rank : job.ranks()) {
    const auto steps = static_cast<double>(rank.timed_steps());
    const auto each = [&](double seconds) {
      return steps > 0 ? absl::StrFormat("%.3fs", seconds / steps) : "";
    };
    table.Add({absl::StrCat(rank.rank()), absl::StrCat(rank.pid()),
               EnumWords(v1::Activity_Name(rank.activity())), absl::StrCat(rank.step()),
               each(rank.compute_seconds()), each(rank.data_wait_seconds())});
  }
  return job.ranks().empty() ? "" : "\n" + table.Text(screen);
}

}  // namespace

std::string DurationText(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return absl::StrFormat("%d:%02d", whole / 60, whole % 60);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string TimeText(const google::protobuf::Timestamp& time) {
  if (time.seconds() == 0) return "";
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixSeconds(time.seconds()),
                          absl::LocalTimeZone());
}

std::string BytesText(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  const auto size = static_cast<double>(bytes);
  const int power = std::ilogb(size) / 10;
  return absl::StrFormat("%.1f %ciB", std::ldexp(size, -10 * power), " KMGTPE"[power]);
}

std::string NumberText(double number) { return absl::StrFormat("%.5g", number); }

std::string ScoresText(const v1::EvaluationCompleted& evaluation) {
  std::vector<std::string> scores;
  for (const auto& [name, value] :
       std::map<std::string, double>(evaluation.metrics().begin(), evaluation.metrics().end())) {
    if (name.starts_with("train/")) continue;
    if (name == "val/psnr") {
      scores.push_back(absl::StrFormat("PSNR %.2f dB", value));
    } else {
      scores.push_back(
          absl::StrFormat("%s %.3f", name == "val/ssim" ? "SSIM" : Printable(name), value));
    }
  }
  if (scores.empty()) return CountSamples(evaluation);
  return absl::StrCat(absl::StrJoin(scores, ", "), " on ",
                      Counted(evaluation.clips(), "held-out clip"));
}

std::string JobResults(const v1::Job& job) {
  std::string text;
  if (job.has_last_evaluation()) {
    text += Row(
        job.last_evaluation().metrics().empty() ? "Samples" : "Scores",
        absl::StrCat(ScoresText(job.last_evaluation()), " at step ", job.last_evaluation().step()));
  }
  text += Row("Model", job.model_path());
  for (const std::string& path : job.last_evaluation().sample_paths()) {
    text += Row(KindOfSample(path), path);
  }
  return text;
}

std::string JobDetails(const v1::Job& job, const Screen& screen) {
  return absl::StrCat(
      Row("Id", job.id()), Row("Name", job.spec().name()), Row("Owner", job.owner()),
      absl::StrFormat("%-12s%s\n", "State",
                      screen.Paint(StateName(job.state()), StyleOf(job.state()))),
      Row("Reason", job.message()), Row("Waiting", job.waiting_reason()),
      Row("Priority", absl::StrCat(job.priority())),
      Row("Workers", WorkersText(job.spec().resources())),
      Row("Slots", absl::StrJoin(job.slots(), ", ")), Row("Attempts", absl::StrCat(job.attempt())),
      Row("Failures", absl::StrCat(job.failures())), Row("Submitted", TimeText(job.create_time())),
      Row("Started", TimeText(job.start_time())), Row("Ended", TimeText(job.end_time())),
      Row("Step", StepText(job)), Row("Loss", LossText(job)), Row("Output", job.spec().output()),
      Row("Checkpoint", job.last_checkpoint().path()), JobResults(job), RanksTable(job, screen));
}

std::string JobsTable(const std::vector<v1::Job>& jobs, const Screen& screen) {
  Table table({"ID", "STATE", "STEP", "LOSS", "SUBMITTED", "PRIORITY", "OWNER", "NAME"});
  for (const v1::Job& job : jobs) {
    table.Add(
        {job.id(), StateName(job.state()), StepText(job), LossText(job),
         TimeText(job.create_time()), absl::StrCat(job.priority()), job.owner(), job.spec().name()},
        /*styled_column=*/1, StyleOf(job.state()));
  }
  return table.Text(screen);
}

std::string ClusterDetails(const v1::GetClusterResponse& cluster, const Screen& screen) {
  Table slots({"SLOT", "DEVICE", "MEMORY", "JOB"});
  int used = 0;
  for (const v1::Slot& slot : cluster.slots()) {
    slots.Add({absl::StrCat(slot.number()), slot.device(),
               slot.gpu_memory_bytes() > 0 ? BytesText(slot.gpu_memory_bytes()) : "",
               slot.job_id()});
    used += slot.job_id().empty() ? 0 : 1;
  }
  Table users({"USER", "SLOTS", "RECENT-SLOTS", "RUNNING", "QUEUED"});
  for (const v1::UserShare& share : cluster.users()) {
    users.Add({share.user(), absl::StrCat(share.slots()),
               absl::StrFormat("%.2f", share.recent_slots()), absl::StrCat(share.running_jobs()),
               absl::StrCat(share.queued_jobs())});
  }
  return absl::StrCat(
      Row("Version", cluster.version()),
      Row("You", absl::StrCat(cluster.user(), " (", EnumWords(v1::Role_Name(cluster.role())), ")")),
      Row("Slots", absl::StrCat(used, " of ", cluster.slots_size(), " in use")), "\n",
      slots.Text(screen), cluster.users().empty() ? "" : "\n" + users.Text(screen));
}

}  // namespace vtrain::vtctl
