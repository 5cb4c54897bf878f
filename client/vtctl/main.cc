// vtctl: the command line of vtrain.
#include <iostream>

#include <CLI/CLI.hpp>
#include <absl/log/globals.h>
#include <absl/log/initialize.h>

#include "client/vtctl/commands.h"
#include "common/rpc.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

int Fail(std::string_view message, int code = 1) {
  std::cerr << "vtctl: " << Printable(message) << "\n";
  return code;
}

int Main(int argc, char** argv) {
  CLI::App app("Runs and follows vtrain jobs.");
  app.set_version_flag("--version", VT_VERSION);
  app.require_subcommand(0, 1);
  app.fallthrough();
  Arguments arguments;
  app.add_option("--server", arguments.server,
                 std::string("The coordinator's HOST:PORT. Without it, `run` starts its own and "
                             "the other commands use ") +
                     kDefaultServerAddress);
  app.add_option("--format", arguments.format, "text, or Protobuf's JSON form")
      ->check(CLI::IsMember({"text", "json"}));

  absl::Status (*chosen)(const Arguments&) = nullptr;
  const auto add = [&](const char* name, decltype(chosen) command, const char* description) {
    return app.add_subcommand(name, description)->callback([&chosen, command] {
      chosen = command;
    });
  };
  for (CLI::App* command :
       {add("run", Run, "Run or resume a job to its end; Ctrl-C saves and stops"),
        add("submit", Submit, "Queue a job and print its id")}) {
    command->add_option("JOB", arguments.spec_file, "The job spec, in YAML or JSON")->required();
    command->add_option("--set", arguments.overrides, "Override one value, as in train.steps=500")
        ->allow_extra_args(false);
  }
  add("list", List, "List the jobs, newest first");
  for (CLI::App* command :
       {add("get", Get, "Show a job"),
        add("watch", Watch, "Follow a job's events to its end; exit 0 if it succeeds"),
        add("wait", Wait, "Wait for a job's end; exit 0 if it succeeds"),
        add("save", Save, "Have a running job save a checkpoint and go on"),
        add("cancel", Cancel, "Have a job save a checkpoint and stop")}) {
    command->add_option("ID", arguments.job_id, "The job's id")->required();
  }
  CLI::App* exporting = add("export", Export, "Turn a checkpoint into a model folder");
  exporting->add_option("CHECKPOINT", arguments.checkpoint, "A checkpoint, or a run for its newest")
      ->required();
  exporting->add_option("FOLDER", arguments.model_folder, "The folder to create")->required();
  exporting->add_option("--weights", arguments.weights, "By default, as the run's spec says")
      ->check(CLI::IsMember({"live", "ema"}));
  CLI11_PARSE(app, argc, argv);
  if (chosen == nullptr) {
    std::cerr << app.help();
    return 1;
  }

  // gRPC's own log lines would only repeat our one message.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  const absl::Status status = chosen(arguments);
  return status.ok() ? 0 : Fail(status.message(), absl::IsCancelled(status) ? kInterrupted : 1);
}

}  // namespace
}  // namespace vtrain::vtctl

int main(int argc, char** argv) try {
  return vtrain::vtctl::Main(argc, argv);
} catch (const std::exception& error) {
  return vtrain::vtctl::Fail(error.what());
}
