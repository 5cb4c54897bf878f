// vtctl's commands. Results go to standard output, and progress to standard error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <nlohmann/json_fwd.hpp>

#include "client/config.h"
#include "client/job_client.h"
#include "common/spec_loader.h"

namespace vtrain::vtctl {

// The exit code after Ctrl-C.
inline constexpr int kInterrupted = 130;

struct Arguments {
  client::ConnectionFlags connection;
  std::string format = "text";
  std::string job;

  // run, submit, init
  std::string spec_file = "job.yaml";
  std::vector<std::string> overrides;
  client::SubmitOptions submit;
  std::string recipe;
  // data
  bool strict = false;
  bool quick = false;
  std::string preview_folder = "preview";
  int clips = 8;
  // list
  client::ListOptions list;
  std::vector<std::string> states;
  bool mine = false;
  // watch
  int64_t after_cursor = 0;
  // priority
  int priority = 0;
  // metrics
  std::vector<std::string> metrics;
  int first_step = 0, last_step = 0, points = 20;
  // logs
  int rank = 0, attempt = 0, tail_lines = 0;
  bool follow = false;
  // files, download, export
  std::string path, destination, weights;
  std::optional<int> latent_clips;
  std::vector<std::string> lora_formats;
  // context
  std::string context;
  bool token_stdin = false;
  // completion
  std::string shell;

  bool json() const { return format == "json"; }
};

// A client of the server that the flags, the environment or the context name.
absl::StatusOr<client::JobClient> Connect(const Arguments& arguments);

// The spec that `spec_file` and `overrides` give.
absl::StatusOr<spec::LoadedSpec> LoadAndResolve(const Arguments& arguments);

// Writes to standard output.
absl::Status Write(const std::string& text);
// Prints a result in the chosen format.
absl::Status Print(const Arguments& arguments, const nlohmann::json& json, const std::string& text);
absl::Status Print(const Arguments& arguments, const google::protobuf::Message& message,
                   const std::string& text);

// Run, Watch and Wait return OK only if the job succeeded. After Ctrl-C, a command is CANCELLED.
absl::Status Run(const Arguments& arguments);
absl::Status Submit(const Arguments& arguments, const client::JobClient& client);
absl::Status Watch(const Arguments& arguments, const client::JobClient& client);
absl::Status Wait(const Arguments& arguments, const client::JobClient& client);

absl::Status Get(const Arguments& arguments, const client::JobClient& client);
absl::Status List(const Arguments& arguments, const client::JobClient& client);
absl::Status Cancel(const Arguments& arguments, const client::JobClient& client);
absl::Status Pause(const Arguments& arguments, const client::JobClient& client);
absl::Status Resume(const Arguments& arguments, const client::JobClient& client);
absl::Status Priority(const Arguments& arguments, const client::JobClient& client);
absl::Status Save(const Arguments& arguments, const client::JobClient& client);
absl::Status Delete(const Arguments& arguments, const client::JobClient& client);
absl::Status Cluster(const Arguments& arguments, const client::JobClient& client);

absl::Status Checkpoints(const Arguments& arguments, const client::JobClient& client);
absl::Status Metrics(const Arguments& arguments, const client::JobClient& client);
absl::Status Logs(const Arguments& arguments, const client::JobClient& client);
absl::Status Files(const Arguments& arguments, const client::JobClient& client);
absl::Status Download(const Arguments& arguments);

absl::Status Init(const Arguments& arguments);
absl::Status Export(const Arguments& arguments);
absl::Status Check(const Arguments& arguments);
absl::Status CheckData(const Arguments& arguments);
absl::Status PreviewData(const Arguments& arguments);
absl::Status CompletionScript(const Arguments& arguments);

absl::Status AddContext(const Arguments& arguments);
absl::Status UseContext(const Arguments& arguments);
absl::Status ListContexts(const Arguments& arguments);
absl::Status RemoveContext(const Arguments& arguments);

}  // namespace vtrain::vtctl
