#include "common/index_process.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "common/input_file.h"
#include "common/status.h"
#include "common/worker_exit.h"

namespace vtrain {

absl::StatusOr<IndexProcess> IndexProcess::Start(const std::filesystem::path& program,
                                                 const v1::JobSpec& spec,
                                                 std::vector<std::string> flags) {
  VT_ASSIGN_OR_RETURN(const FileDescriptor input, InputFile(spec.SerializeAsString()));
  VT_ASSIGN_OR_RETURN(FileDescriptor output, FileDescriptor::Anonymous());
  VT_ASSIGN_OR_RETURN(FileDescriptor errors, FileDescriptor::Anonymous());
  flags.insert(flags.begin(), {program, "index"});
  VT_ASSIGN_OR_RETURN(
      Subprocess process,
      Subprocess::Start({std::move(flags), {}, input.number(), output.number(), errors.number()}));
  return IndexProcess(std::move(process), std::move(output), std::move(errors));
}

std::optional<absl::Status> IndexProcess::Poll() {
  const std::optional<ExitStatus> exit = process_.Poll();
  if (!exit) return std::nullopt;
  if (exit->Is(worker_exit::kDone)) return absl::OkStatus();
  if (exit->Is(worker_exit::kStopped)) return absl::CancelledError("stopped while indexing");
  const std::string message = output_.ReadAll().value_or("");
  if (exit->Is(worker_exit::kBadJob)) return Invalid(message);
  return absl::InternalError(
      absl::StrCat("vt-data ", exit->Describe(), message.empty() ? "" : ": ", message));
}

std::optional<v1::IndexProgress> IndexProcess::TakeProgress() {
  std::string text = errors_.ReadAt(errors_read_, 1 << 16).value_or("");
  text.resize(text.rfind('\n') + 1);
  errors_read_ += std::ssize(text);
  std::optional<v1::IndexProgress> latest;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<std::string_view> words = absl::StrSplit(line, ' ');
    if (int done = 0, files = 0; words.size() == 3 && words[0] == "progress" &&
                                 absl::SimpleAtoi(words[1], &done) &&
                                 absl::SimpleAtoi(words[2], &files)) {
      latest.emplace().set_files_done(done);
      latest->set_files(files);
    }
  }
  return latest;
}

}  // namespace vtrain
