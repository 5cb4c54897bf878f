#include "client/vtctl/progress_view.h"

#include <algorithm>

#include <absl/strings/str_format.h>

#include "client/vtctl/job_text.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";
constexpr size_t kStepsInAverage = 50;
constexpr double kSecondsBetweenLogLines = 10;

std::string StartText(const v1::TrainingStarted& started) {
  const auto parameters = static_cast<double>(started.parameters());
  return absl::StrCat(
      started.step() == 0 ? "Training" : absl::StrCat("Resuming from step ", started.step()), ": ",
      parameters < 1e9 ? absl::StrFormat("%.3gM", parameters / 1e6)
                       : absl::StrFormat("%.3gB", parameters / 1e9),
      " parameters, ", Counted(started.videos(), "video"), ", ",
      Counted(started.workers(), started.device() == "cpu" ? "CPU worker" : "GPU worker"));
}

}  // namespace

void ProgressView::Show(const v1::Event& event) {
  if (event.has_step()) return ShowStep(event);
  if (event.has_training_started()) {
    total_steps_ = std::max(1, event.training_started().total_steps());
    recent_.clear();
  }
  const std::string news = News(event);
  if (news.empty()) return;
  out_ << (columns_() > 0 ? kClearLine : "") << Printable(news) << "\n";
  Redraw();
}

std::string ProgressView::News(const v1::Event& event) const {
  if (event.has_training_started()) return StartText(event.training_started());
  if (event.has_notice()) return "Note: " + event.notice().message();
  if (event.has_evaluation()) {
    return absl::StrCat("Step ", event.evaluation().step(), ": ", ScoresText(event.evaluation()));
  }
  if (event.has_checkpoint() && columns_() == 0) return "Saved " + event.checkpoint().path();
  const v1::StateChanged& change = event.state_changed();
  if (change.state() == v1::JOB_STATE_CANCELLING) return "Saving a checkpoint, then stopping";
  if (change.state() != v1::JOB_STATE_QUEUED) return "";
  return change.message().empty() ? "Queued" : "Queued again: " + change.message();
}

void ProgressView::ShowStep(const v1::Event& event) {
  const v1::StepCompleted& step = event.step();
  const double time = static_cast<double>(event.time().seconds()) + event.time().nanos() / 1e9;
  recent_.push_back({step.clips(), step.step_seconds()});
  if (recent_.size() > kStepsInAverage) recent_.pop_front();
  bar_ = Bar(step);
  if (columns_() > 0) return Redraw();
  if (time - last_logged_time_ < kSecondsBetweenLogLines && step.step() != total_steps_) return;
  last_logged_time_ = time;
  out_ << bar_ << "\n" << std::flush;
}

std::string ProgressView::Bar(const v1::StepCompleted& step) const {
  double clips = 0;
  double seconds = 1e-9;
  for (const Sample& sample : recent_) {
    clips += sample.clips;
    seconds += sample.step_seconds;
  }
  const double left = seconds / static_cast<double>(recent_.size()) * (total_steps_ - step.step());
  constexpr int64_t kWidth = 20;
  std::string cells(std::clamp<int64_t>(kWidth * step.step() / total_steps_, 0, kWidth), '#');
  cells.resize(kWidth, '-');
  return absl::StrFormat("[%s] %d/%d  loss %.5g  %.1f clips/s  %s left", cells, step.step(),
                         total_steps_, step.loss(), clips / seconds, DurationText(left));
}

void ProgressView::Redraw() {
  // A line that wraps could not be cleared again.
  if (const int columns = columns_(); columns > 0)
    out_ << kClearLine << bar_.substr(0, columns - 1);
  out_.flush();
}

void ProgressView::Finish() {
  if (columns_() > 0 && !bar_.empty()) out_ << "\n" << std::flush;
}

}  // namespace vtrain::vtctl
