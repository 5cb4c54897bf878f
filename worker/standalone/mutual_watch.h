#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "server/jobs/watchdog.h"
#include "worker/report/event_sink.h"
#include "worker/standalone/launch.h"

namespace vtrain::standalone {

// Why a job ends before its last step.
struct Verdict {
  int exit_code = 0;
  int rank = 0;  // The one that found it.
  std::string message;
};

// The ranks' watch over each other, through their store. The first and the last rank run the
// coordinator's watchdog on everyone's heartbeats. The first verdict of any rank ends them all,
// wherever they wait, so that a launcher sees one cause and one exit code.
//
// Its threads run until the process ends, so it must never be destroyed.
class MutualWatch {
 public:
  // `leave` ends the process. It may be called from several threads at once.
  MutualWatch(c10d::Store& store, Launch launch, const v1::Recovery& deadlines,
              report::EventSink& events, std::function<void(const Verdict&)> leave);

  // Leaves with this verdict, or with an earlier one of another rank's.
  [[noreturn]] void Conclude(const Verdict& verdict);

 private:
  bool watches() const { return launch_.rank == 0 || launch_.rank == launch_.workers - 1; }
  // Alone talks to the store, where any call may block for good.
  void Exchange();
  void ExchangeHeartbeats();
  std::optional<Verdict> ExchangeVerdicts();
  void LeaveTogether(const Verdict& verdict);
  void Judge(const v1::Recovery& deadlines);

  const c10::intrusive_ptr<c10d::Store> store_;
  const Launch launch_;
  report::EventSink& events_;
  const std::function<void(const Verdict&)> leave_;
  int64_t beats_sent_ = 1;

  std::mutex mutex_;
  server::Heartbeats heartbeats_;
  std::optional<Verdict> proposed_;
};

}  // namespace vtrain::standalone
