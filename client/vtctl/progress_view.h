#pragma once

#include <deque>
#include <functional>
#include <ostream>
#include <string>
#include <utility>

#include "vtrain/v1/job.pb.h"

namespace vtrain::vtctl {

// Shows a job's events as they come: on a terminal, as one bar that is redrawn below the other
// news; in a log, as a bar every few seconds of training.
class ProgressView {
 public:
  // `columns` gives the terminal's present width, or 0 if the output is not one.
  ProgressView(std::ostream& out, std::function<int()> columns)
      : out_(out), columns_(std::move(columns)) {}

  void Show(const v1::Event& event);
  // Leaves the cursor at the start of a line.
  void Finish();

 private:
  struct Sample {
    int clips;
    double step_seconds;
  };

  void ShowStep(const v1::Event& event);
  std::string News(const v1::Event& event) const;
  std::string Bar(const v1::StepCompleted& step) const;
  void Redraw();

  std::ostream& out_;
  std::function<int()> columns_;
  int total_steps_ = 1;
  std::deque<Sample> recent_;
  std::string bar_;
  double last_logged_time_ = 0;
};

}  // namespace vtrain::vtctl
