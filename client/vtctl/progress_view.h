#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <ostream>
#include <string>

#include "client/vtctl/loss_curve.h"
#include "client/vtctl/terminal.h"
#include "vtrain/v1/job.pb.h"

namespace vtrain::vtctl {

// Shows a job's events as they come: on a terminal, as a loss curve and a bar that are redrawn
// below the other news; in a log, as a bar every few seconds of training. Thread-safe.
class ProgressView {
 public:
  // `total_steps` serves until an event says otherwise.
  ProgressView(std::ostream& out, std::function<Screen()> screen, int total_steps = 0);

  // It leaves the curve and the bar to Draw, so that a long history replays quickly.
  void Show(const v1::Event& event);
  void Say(const std::string& news);
  // Holds until the job's state changes.
  void SetWaitingReason(const std::string& reason);
  void Draw();
  // Draws, and leaves the cursor at the start of a line.
  void Finish();

 private:
  struct Step {
    int number;
    double loss;
    int clips;
    double seconds;
  };

  void ShowStep(const v1::Event& event);
  std::string News(const v1::Event& event) const;
  std::string Bar() const;
  void Write(const std::string& news);
  // The escapes that remove what Draw wrote.
  std::string Erase();

  std::mutex mutex_;
  std::ostream& out_;
  std::function<Screen()> screen_;
  const bool on_terminal_;
  int total_steps_;
  std::deque<Step> recent_;
  LossCurve curve_;
  std::string waiting_reason_;
  double last_logged_time_ = 0;
  std::string drawn_;
};

}  // namespace vtrain::vtctl
