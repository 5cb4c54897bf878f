// The commands that read what a job has made: checkpoints, metrics, logs and files.
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <thread>

#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include "client/download.h"
#include "client/vtctl/commands.h"
#include "client/vtctl/follow.h"
#include "client/vtctl/job_text.h"
#include "common/nearest.h"
#include "common/rpc.h"
#include "common/status.h"
#include "common/stop_signals.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

using client::JobClient;

// A row for each step at which some series has a point.
std::string MetricsTable(const v1::QueryMetricsResponse& metrics) {
  std::vector<std::string> heading = {"STEP"};
  std::map<int, std::vector<std::string>> rows;
  for (const v1::MetricSeries& series : metrics.series()) {
    for (const v1::MetricPoint& point : series.points()) {
      std::vector<std::string>& row = rows[point.step()];
      row.resize(1 + metrics.series_size());
      row[0] = absl::StrCat(point.step());
      row[heading.size()] = NumberText(point.mean());
    }
    heading.push_back(series.name());
  }
  Table table(heading);
  for (const auto& [step, row] : rows) table.Add(row);
  return table.Text(Screen::Of(STDOUT_FILENO));
}

absl::StatusOr<std::vector<std::string>> MetricNames(const JobClient& client,
                                                     const std::string& job) {
  v1::QueryMetricsRequest request;
  request.set_id(job);
  request.set_max_points(1);
  VT_ASSIGN_OR_RETURN(const v1::QueryMetricsResponse all, client.QueryMetrics(request));
  std::vector<std::string> names;
  for (const v1::MetricSeries& series : all.series()) names.push_back(series.name());
  return names;
}

v1::ListArtifactsResponse AsOnePage(const std::vector<v1::Artifact>& files) {
  v1::ListArtifactsResponse page;
  page.mutable_artifacts()->Add(files.begin(), files.end());
  return page;
}

}  // namespace

absl::Status Checkpoints(const Arguments& arguments, const JobClient& client) {
  VT_ASSIGN_OR_RETURN(const auto listed, client.ListCheckpoints(arguments.job));
  Table table({"STEP", "SIZE", "SAVED", "PATH"});
  for (const v1::StoredCheckpoint& checkpoint : listed.checkpoints()) {
    table.Add({absl::StrCat(checkpoint.step()), BytesText(checkpoint.bytes()),
               TimeText(checkpoint.time()), checkpoint.path()});
  }
  return Print(arguments, listed, table.Text(Screen::Of(STDOUT_FILENO)));
}

absl::Status Metrics(const Arguments& arguments, const JobClient& client) {
  if (arguments.last_step > 0 && arguments.first_step > arguments.last_step) {
    return Invalid("--from ", arguments.first_step, " is after --to ", arguments.last_step);
  }
  VT_ASSIGN_OR_RETURN(const auto known, MetricNames(client, arguments.job));
  v1::QueryMetricsRequest request;
  request.set_id(arguments.job);
  request.set_first_step(arguments.first_step);
  request.set_last_step(arguments.last_step);
  request.set_max_points(arguments.points);
  for (const std::string& name : arguments.metrics) {
    if (!known.empty() && std::ranges::count(known, name) == 0) {
      return Invalid("the job has no metric '", name, "'; did you mean '", Nearest(name, known),
                     "'?");
    }
    request.add_metrics(name);
  }
  // All of them would make too wide a table.
  std::vector<std::string> others;
  if (arguments.metrics.empty() && !arguments.json()) {
    for (const std::string& name : known) {
      const bool shown = name == "loss" || name.starts_with("val/");
      shown ? request.add_metrics(name) : others.push_back(Printable(name));
    }
  }
  VT_ASSIGN_OR_RETURN(const v1::QueryMetricsResponse metrics, client.QueryMetrics(request));
  VT_RETURN_IF_ERROR(Print(arguments, metrics, MetricsTable(metrics)));
  if (!others.empty()) std::cerr << "Also recorded: " << absl::StrJoin(others, ", ") << "\n";
  return absl::OkStatus();
}

absl::Status Logs(const Arguments& arguments, const JobClient& client) {
  v1::StreamLogsRequest request;
  request.set_id(arguments.job);
  request.set_rank(arguments.rank);
  request.set_attempt(arguments.attempt);
  request.set_tail_lines(arguments.tail_lines);
  request.set_follow(arguments.follow);
  std::stop_source stop;
  client::StreamOptions options = AnnouncedReconnection();
  options.stop = stop.get_token();
  absl::Status printed;
  // Escaped in a pipe too, since most pipes end at a terminal.
  const auto print = [&](const v1::StreamLogsResponse& piece) {
    printed.Update(Print(arguments, piece, PrintableLines(piece.text())));
    if (!printed.ok()) stop.request_stop();
  };
  const absl::Status streamed = client.StreamLogs(request, print, options);
  return printed.ok() ? streamed : printed;
}

absl::Status Files(const Arguments& arguments, const JobClient& client) {
  VT_ASSIGN_OR_RETURN(const auto files, client.ListArtifacts(arguments.job, arguments.path));
  Table table({"SIZE", "MODIFIED", "PATH"});
  for (const v1::Artifact& file : files) {
    table.Add({BytesText(file.bytes()), TimeText(file.time()), file.path()});
  }
  return Print(arguments, AsOnePage(files), table.Text(Screen::Of(STDOUT_FILENO)));
}

absl::Status Download(const Arguments& arguments) {
  // Ctrl-C must leave no partial copy behind.
  const StopSignals signals;
  std::stop_source interrupted;
  const std::jthread listener([&](const std::stop_token& done) {
    while (!done.stop_requested()) {
      if (signals.Wait(std::chrono::milliseconds(50)) != 0) interrupted.request_stop();
    }
  });
  VT_ASSIGN_OR_RETURN(const JobClient client, Connect(arguments));
  client::StreamOptions options = AnnouncedReconnection();
  options.stop = interrupted.get_token();
  VT_ASSIGN_OR_RETURN(
      const client::Downloaded copy,
      client::Download(client, arguments.job, arguments.path, arguments.destination, options));
  int64_t bytes = 0;
  for (const v1::Artifact& file : copy.files) bytes += file.bytes();
  if (!arguments.json()) {
    std::cerr << "Downloaded " << Counted(std::ssize(copy.files), "file") << ", "
              << BytesText(bytes) << "\n";
  }
  const auto artifacts = nlohmann::json::parse(ToJson(AsOnePage(copy.files))).at("artifacts");
  return Print(arguments, {{"path", copy.path.string()}, {"artifacts", artifacts}},
               Printable(copy.path.string()) + "\n");
}

}  // namespace vtrain::vtctl
