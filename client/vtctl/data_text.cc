#include "client/vtctl/data_text.h"

#include <cmath>
#include <map>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "client/vtctl/job_text.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

std::string Range(double least, double most) {
  const std::string from = NumberText(least), to = NumberText(most);
  return from == to ? from : absl::StrCat(from, " to ", to);
}

std::string SummaryText(const v1::DataSummary& summary) {
  const int usable = summary.files() - summary.problems();
  std::string text = absl::StrCat(Counted(summary.files(), "file"), ": ", usable, " usable, ",
                                  summary.problems(), " with a problem\n");
  if (usable == 0) return text;
  if (summary.videos() > 0) {
    absl::StrAppend(&text, "  Videos      ", summary.videos(), ", of ",
                    Range(summary.min_frames(), summary.max_frames()), " frames at ",
                    Range(summary.min_fps(), summary.max_fps()), " fps, ",
                    DurationText(summary.seconds()), " in all\n");
  }
  if (summary.images() > 0) absl::StrAppend(&text, "  Images      ", summary.images(), "\n");
  std::vector<std::string> sizes;
  int others = usable;
  for (const v1::SizeCount& size : summary.sizes()) {
    sizes.push_back(absl::StrFormat("%dx%d (%d)", size.width(), size.height(), size.files()));
    others -= size.files();
  }
  if (others > 0) sizes.push_back(absl::StrCat("others (", others, ")"));
  absl::StrAppend(&text, "  Sizes       ", absl::StrJoin(sizes, ", "), "\n");
  absl::StrAppend(&text, "  Captioned   ", summary.captioned(), "\n");
  if (const std::map<std::string, int> tracks(summary.tracks().begin(), summary.tracks().end());
      !tracks.empty()) {
    absl::StrAppend(&text, "  Tracks      ",
                    absl::StrJoin(tracks, "), ", absl::PairFormatter(" (")), ")\n");
  }
  if (summary.validation() > 0)
    absl::StrAppend(&text, "  Validation  ", summary.validation(), "\n");
  return text;
}

std::string ProblemsText(const v1::DataReport& report, const Screen& screen) {
  if (report.files().empty()) return "";
  std::string text = absl::StrCat("\n", screen.Paint("Problems", Style::kRed), "\n");
  for (const v1::DataFile& file : report.files()) {
    absl::StrAppend(&text, "  ", Printable(file.path()), ": ", Printable(file.problem()), "\n");
  }
  if (const int more = report.summary().problems() - report.files_size(); more > 0) {
    absl::StrAppend(&text, "  and ", more, " more; --format json lists all\n");
  }
  return text;
}

std::string NotesText(const google::protobuf::RepeatedPtrField<std::string>& notes,
                      const Screen& screen) {
  if (notes.empty()) return "";
  std::string text = absl::StrCat("\n", screen.Paint("Notes", Style::kYellow), "\n");
  for (const std::string& note : notes) absl::StrAppend(&text, "  ", Printable(note), "\n");
  return text;
}

std::string PlanText(const v1::EpochPlan& plan, const Screen& screen) {
  std::string text;
  if (!plan.dropped().empty()) {
    absl::StrAppend(&text, "\n", screen.Paint("Not trained on", Style::kYellow), "\n");
  }
  for (const v1::DroppedFiles& dropped : plan.dropped()) {
    absl::StrAppend(&text, "  ", Counted(dropped.files(), "file"),
                    dropped.every_epoch() ? "" : " in the first epoch", ": ",
                    Printable(dropped.reason()), "\n");
    if (dropped.examples().empty()) continue;
    absl::StrAppend(&text, "    ", dropped.files() > 1 ? "such as " : "",
                    Printable(dropped.examples(0)), "\n");
  }
  if (plan.buckets().empty()) return text;
  Table table({"BUCKET", "FRAMES", "SIZE", "BATCH", "CLIPS"});
  int64_t clips = 0;
  for (const v1::BucketPlan& bucket : plan.buckets()) {
    table.Add({bucket.name(), absl::StrCat(bucket.frames()),
               absl::StrCat(bucket.width(), "x", bucket.height()),
               absl::StrCat(bucket.batch_size()), absl::StrCat(bucket.clips())});
    clips += bucket.clips();
  }
  const double steps = std::round(plan.steps_per_epoch() * 100) / 100;
  absl::StrAppend(&text, "\n", table.Text(screen), "\nAn epoch has ", Counted(clips, "clip"));
  // Packs depend on the tokeniser, which only a worker reads.
  if (plan.steps_per_epoch() == 0) return text + ".\n";
  return absl::StrCat(text, " in ", ShortestDecimal(steps), steps == 1 ? " step.\n" : " steps.\n");
}

}  // namespace

std::string ReportText(const v1::DataReport& report, const Screen& screen) {
  return absl::StrCat(SummaryText(report.summary()), ProblemsText(report, screen),
                      NotesText(report.notes(), screen), PlanText(report.plan(), screen));
}

std::string PreviewText(const v1::DataPreview& preview, const Screen& screen) {
  constexpr size_t kCaptionCharacters = 60;
  Table table({"SHEET", "STEP", "SIZE", "FRAMES", "FROM", "CAPTION"});
  google::protobuf::RepeatedPtrField<std::string> notes = preview.notes();
  for (const v1::PreviewClip& clip : preview.clips()) {
    const int last = clip.first_frame() + (clip.frames() - 1) * clip.stride();
    table.Add(
        {clip.sheet(), absl::StrCat(clip.step()), absl::StrCat(clip.width(), "x", clip.height()),
         absl::StrCat(clip.first_frame(), "-", last,
                      clip.stride() == 1 ? "" : absl::StrCat(" by ", clip.stride())),
         clip.path(),
         std::string(clip.captions().empty() ? ""
                                             : Truncated(clip.captions(0), kCaptionCharacters))});
    for (const std::string& planned : clip.replaces()) {
      notes.Add(absl::StrCat(clip.sheet(), " stands in for ", planned));
    }
  }
  return absl::StrCat(table.Text(screen), NotesText(notes, screen), "\nWrote ",
                      Counted(preview.clips_size(), "clip"), " to ", Printable(preview.folder()),
                      "\n");
}

}  // namespace vtrain::vtctl
