#include "client/vtctl/follow.h"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <iostream>
#include <mutex>
#include <thread>

#include "client/vtctl/job_text.h"
#include "client/vtctl/progress_view.h"
#include "common/job_state.h"
#include "common/rpc.h"
#include "common/status.h"

namespace vtrain::vtctl {
namespace {

using client::JobClient;

absl::Status Verdict(const v1::Job& job) {
  if (job.state() == v1::JOB_STATE_SUCCEEDED) return absl::OkStatus();
  if (job.state() == v1::JOB_STATE_FAILED) return Refused("the job failed: ", job.message());
  std::string text = "the job was cancelled";
  if (!job.message().empty()) absl::StrAppend(&text, " (", job.message(), ")");
  if (job.has_last_checkpoint()) {
    absl::StrAppend(&text, "; run it again to resume from step ", job.last_checkpoint().step());
  }
  return Refused(text);
}

const char* ConnectionNews(bool connected) {
  return connected ? "Reconnected" : "Lost the server; trying to reconnect";
}

// Draws ten times a second, however fast events come. Why a job waits is no event, so it asks.
void KeepFresh(const std::stop_token& done, ProgressView& view, const JobClient& client,
               const std::string& id, const std::atomic<bool>& queued) {
  constexpr auto kTick = std::chrono::milliseconds(100);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any alarm;
  const auto is_done = [&] { return done.stop_requested(); };
  for (int64_t tick = 1; !alarm.wait_for(lock, done, kTick, is_done); ++tick) {
    // Half a second in, and then each second, so that a job that starts at once says nothing.
    if (queued && tick % 10 == 5) {
      const absl::StatusOr<v1::Job> job = client.Get(id);
      if (job.ok() && queued) view.SetWaitingReason(job->waiting_reason());
    }
    view.Draw();
  }
}

}  // namespace

client::StreamOptions AnnouncedReconnection() {
  return {.on_connection = [](bool connected) { std::cerr << ConnectionNews(connected) << "\n"; }};
}

absl::Status Follow(const Arguments& arguments, const JobClient& client, const v1::Job& job,
                    bool reconnect) {
  ProgressView view(
      std::cerr, [&] { return arguments.json() ? Screen() : Screen::Of(STDERR_FILENO); },
      job.total_steps());
  client::StreamOptions options;
  if (reconnect) {
    options.on_connection = [&](bool connected) { view.Say(ConnectionNews(connected)); };
  } else {
    options.patience = {};
  }
  std::atomic<bool> queued = job.state() == v1::JOB_STATE_QUEUED;
  const auto show = [&](const v1::Event& event) {
    if (event.has_state_changed()) queued = event.state_changed().state() == v1::JOB_STATE_QUEUED;
    if (!arguments.json()) return view.Show(event);
    std::cout << ToJson(event) << "\n" << std::flush;
  };
  std::jthread refresher(
      [&](const std::stop_token& done) { KeepFresh(done, view, client, job.id(), queued); });
  const auto ended = client.Watch(job.id(), arguments.after_cursor, show, options);
  refresher = {};
  view.Finish();
  if (!ended.ok()) return ended.status();
  if (!arguments.json() && Verdict(*ended).ok()) std::cout << JobResults(*ended);
  return Verdict(*ended);
}

absl::Status Watch(const Arguments& arguments, const JobClient& client) {
  VT_ASSIGN_OR_RETURN(const v1::Job job, client.Get(arguments.job));
  return Follow(arguments, client, job, /*reconnect=*/true);
}

absl::Status Wait(const Arguments& arguments, const JobClient& client) {
  VT_ASSIGN_OR_RETURN(v1::Job job, client.Get(arguments.job));
  if (!IsFinal(job.state())) {
    const auto ignore = [](const v1::Event&) {};
    VT_ASSIGN_OR_RETURN(job, client.Watch(job.id(), 0, ignore, AnnouncedReconnection()));
  }
  VT_RETURN_IF_ERROR(Print(arguments, job, Verdict(job).ok() ? JobResults(job) : ""));
  return Verdict(job);
}

}  // namespace vtrain::vtctl
