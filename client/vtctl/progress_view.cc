#include "client/vtctl/progress_view.h"

#include <algorithm>
#include <utility>
#include <vector>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "client/vtctl/job_text.h"
#include "common/progress_bar.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

constexpr size_t kStepsInAverage = 50;
constexpr double kSecondsBetweenLogLines = 10;
constexpr int kCurveColumns = 72;
constexpr int kCurveRows = 6;

std::string StartText(const v1::TrainingStarted& started) {
  const auto parameters = static_cast<double>(started.parameters());
  return absl::StrCat(
      started.step() == 0 ? "Training" : absl::StrCat("Resuming from step ", started.step()), ": ",
      parameters < 1e9 ? absl::StrFormat("%.3gM", parameters / 1e6)
                       : absl::StrFormat("%.3gB", parameters / 1e9),
      " parameters, ", Counted(started.videos(), "video"), ", ",
      Counted(started.workers(), started.device() == "cpu" ? "CPU worker" : "GPU worker"));
}

std::string StateText(const v1::Event& event) {
  const std::string& message = event.state_changed().message();
  switch (event.state_changed().state()) {
    case v1::JOB_STATE_QUEUED:
      return message.empty() ? "Queued" : "Queued again: " + message;
    case v1::JOB_STATE_CANCELLING:
      return "Saving a checkpoint, then stopping";
    case v1::JOB_STATE_PAUSING:
      return "Saving a checkpoint, then pausing";
    case v1::JOB_STATE_PAUSED:
      return absl::StrCat("Paused until `vtctl resume ", event.job_id(), "`");
    default:
      return "";
  }
}

}  // namespace

ProgressView::ProgressView(std::ostream& out, std::function<Screen()> screen, int total_steps)
    : out_(out),
      screen_(std::move(screen)),
      on_terminal_(screen_().is_terminal()),
      total_steps_(total_steps) {}

void ProgressView::Show(const v1::Event& event) {
  const std::lock_guard lock(mutex_);
  if (event.has_step()) return ShowStep(event);
  if (event.has_state_changed()) waiting_reason_.clear();
  if (event.has_training_started()) {
    total_steps_ = event.training_started().total_steps();
    recent_.clear();
  }
  if (const std::string news = News(event); !news.empty()) Write(news);
}

void ProgressView::Say(const std::string& news) {
  const std::lock_guard lock(mutex_);
  Write(news);
}

void ProgressView::SetWaitingReason(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  const bool changed = std::exchange(waiting_reason_, reason) != reason;
  if (changed && !reason.empty() && !on_terminal_) Write("Waiting: " + reason);
}

std::string ProgressView::News(const v1::Event& event) const {
  if (event.has_training_started()) return StartText(event.training_started());
  if (event.has_notice()) return "Note: " + event.notice().message();
  if (event.has_evaluation()) {
    return absl::StrCat("Step ", event.evaluation().step(), ": ", ScoresText(event.evaluation()));
  }
  if (event.has_checkpoint() && !on_terminal_) return "Saved " + event.checkpoint().path();
  return StateText(event);
}

void ProgressView::ShowStep(const v1::Event& event) {
  const v1::StepCompleted& step = event.step();
  recent_.push_back({step.step(), step.loss(), step.clips(), step.step_seconds()});
  if (recent_.size() > kStepsInAverage) recent_.pop_front();
  if (on_terminal_) return curve_.Add(step.step(), step.loss());
  const double time = static_cast<double>(event.time().seconds()) + event.time().nanos() / 1e9;
  if (time - last_logged_time_ < kSecondsBetweenLogLines && step.step() != total_steps_) return;
  last_logged_time_ = time;
  Write(Bar());
}

std::string ProgressView::Bar() const {
  double clips = 0;
  double seconds = 1e-9;
  for (const Step& step : recent_) {
    clips += step.clips;
    seconds += step.seconds;
  }
  const Step& last = recent_.back();
  const int64_t total = std::max({1, total_steps_, last.number});
  const double left =
      seconds / static_cast<double>(recent_.size()) * static_cast<double>(total - last.number);
  return absl::StrFormat("%s  loss %s  %.1f clips/s  %s left", ProgressBar(last.number, total),
                         NumberText(last.loss), clips / seconds, DurationText(left));
}

void ProgressView::Write(const std::string& news) {
  out_ << absl::StrCat(Erase(), Printable(news), "\n") << std::flush;
}

std::string ProgressView::Erase() {
  if (!on_terminal_) return "";
  const auto lines_up = std::ranges::count(std::exchange(drawn_, ""), '\n');
  return absl::StrCat("\r", lines_up > 0 ? absl::StrCat("\x1b[", lines_up, "A") : "", "\x1b[J");
}

void ProgressView::Draw() {
  const std::lock_guard lock(mutex_);
  const Screen screen = screen_();
  if (!on_terminal_ || !screen.is_terminal()) return;
  // A line that wraps or scrolls away could not be erased again.
  const int columns = screen.columns - 1;
  std::vector<std::string> lines;
  const auto add = [&](const std::string& line, Style style) {
    lines.push_back(screen.Paint(Truncated(Printable(line), columns), style));
  };
  for (const std::string& line :
       curve_.Lines(std::min(columns, kCurveColumns), std::min(screen.rows - 4, kCurveRows))) {
    add(line, Style::kCyan);
  }
  if (!recent_.empty()) add(Bar(), Style::kPlain);
  if (!waiting_reason_.empty()) add("Waiting: " + waiting_reason_, Style::kYellow);
  const std::string picture = absl::StrJoin(lines, "\n");
  if (picture == drawn_) return;
  out_ << Erase() + picture << std::flush;
  drawn_ = picture;
}

void ProgressView::Finish() {
  Draw();
  const std::lock_guard lock(mutex_);
  if (!std::exchange(drawn_, "").empty()) out_ << "\n" << std::flush;
}

}  // namespace vtrain::vtctl
