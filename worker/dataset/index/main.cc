// vt-data: indexes, checks and previews a job's data. vtctl and the workers start it.
#include <malloc.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include <CLI/CLI.hpp>
#include <google/protobuf/util/delimited_message_util.h>

#include "common/path_roots.h"
#include "common/spec_rules.h"
#include "common/status.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "common/worker_exit.h"
#include "worker/dataset/index/check_command.h"
#include "worker/dataset/index/index_command.h"
#include "worker/dataset/index/monitor.h"
#include "worker/dataset/index/preview_command.h"
#include "worker/dataset/sources/sources.h"
#include "worker/media/decoder_server.h"

namespace vtrain::dataset {
namespace {

using Work = std::function<absl::Status(const v1::JobSpec&, const Surroundings&)>;

absl::StatusOr<v1::JobSpec> ReadSpec(bool only_dataset) {
  v1::JobSpec spec;
  if (!spec.ParseFromFileDescriptor(STDIN_FILENO)) {
    return Invalid("the input is not a binary JobSpec");
  }
  // The planner relies on every default and rule, so this is not left to the caller.
  if (!only_dataset) return spec::Resolve(spec);
  VT_ASSIGN_OR_RETURN(*spec.mutable_data(), spec::ResolveDataset(spec.data()));
  return spec;
}

absl::Status Run(const Work& work, bool only_dataset, std::optional<double> patience_seconds) try {
  VT_ASSIGN_OR_RETURN(const v1::JobSpec spec, ReadSpec(only_dataset));
  Monitor monitor(patience_seconds);
  const std::filesystem::path programs = SiblingProgram("vt-data").parent_path();
  return work(spec, {programs, ProbeCache::DefaultFolder(), monitor.progress(), monitor.stop()});
} catch (const std::exception& error) {
  return absl::InternalError(error.what());
}

absl::Status Send(const google::protobuf::Message& message) {
  const bool sent =
      google::protobuf::util::SerializeDelimitedToFileDescriptor(message, STDOUT_FILENO);
  return sent ? absl::OkStatus() : Refused("cannot write to standard output");
}

int EndIndex(const absl::Status& status) {
  if (absl::IsCancelled(status)) return worker_exit::kStopped;
  std::cout << ValidUtf8(status.message());
  // These are what a failing disk or mount gives, and another try may do better.
  if (absl::IsInternal(status) || absl::IsUnknown(status) || absl::IsAborted(status) ||
      absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) {
    return worker_exit::kFailed;
  }
  return status.ok() ? worker_exit::kDone : worker_exit::kBadJob;
}

// Standard output has the answer, so the error is the last line of standard error.
int EndAnswer(const absl::Status& status) {
  if (status.ok()) return worker_exit::kDone;
  if (absl::IsCancelled(status)) return worker_exit::kStopped;
  std::cerr << Printable(status.message()) + "\n";
  return absl::IsInvalidArgument(status) ? worker_exit::kBadJob : worker_exit::kFailed;
}

int Main(int argc, char** argv) {
  CLI::App app("Reads the data of the binary JobSpec on standard input. Use `vtctl data` instead.");
  app.set_version_flag("--version", VT_VERSION);
  app.require_subcommand(1);

  CLI::App* index = app.add_subcommand("index", "Index the data, and refuse it if it is unusable");
  IndexRequest indexing;
  PathRoots roots;
  std::optional<double> patience_seconds;
  index->add_option("--root", roots.writable, "A folder to which the job is confined");
  index->add_option("--read-root", roots.read_only, "Another, which it may only read");
  index->add_flag("--only-validation", indexing.only_validation, "Leave data.train alone");
  index->add_option("--into", indexing.into, "Write index.json and validation-index.json there");
  index->add_option("--patience-seconds", patience_seconds, "Then stop, with exit code 75")
      ->check(CLI::NonNegativeNumber);

  CLI::App* check = app.add_subcommand("check", "Answer with delimited DataReport messages");
  CheckRequest checking;
  check->add_flag("--only-dataset", checking.only_dataset, "The spec has only data.train");
  check->add_flag("--only-problems", checking.only_problems, "Do not list usable files");

  CLI::App* preview = app.add_subcommand("preview", "Write clips, and answer with a DataPreview");
  PreviewRequest previewing;
  preview->add_option("FOLDER", previewing.folder)->required();
  preview->add_option("--clips", previewing.clips)->required()->check(CLI::PositiveNumber);

  CLI::App* decode = app.add_subcommand("decode", "Be a decoder that also reads cells of tables");
  CLI11_PARSE(app, argc, argv);

  if (decode->parsed()) return media::ServeDecoder(ReadTableCell);
  std::signal(SIGPIPE, SIG_IGN);
  // Otherwise what the indexing threads leave behind could not serve the planner.
  mallopt(M_ARENA_MAX, 1);
  ConfineProcess(roots);
  const Work work = [&](const v1::JobSpec& spec, const Surroundings& surroundings) -> absl::Status {
    if (index->parsed()) return Index(spec, indexing, surroundings);
    if (check->parsed()) return Check(spec, checking, surroundings, Send);
    VT_ASSIGN_OR_RETURN(const v1::DataPreview written, Preview(spec, previewing, surroundings));
    return Send(written);
  };
  const absl::Status status = Run(work, checking.only_dataset, patience_seconds);
  return index->parsed() ? EndIndex(status) : EndAnswer(status);
}

}  // namespace
}  // namespace vtrain::dataset

int main(int argc, char** argv) { return vtrain::dataset::Main(argc, argv); }
