// The commands that work on local files, with no server.
#include <fcntl.h>

#include <iostream>

#include <nlohmann/json.hpp>

#include "client/vtctl/commands.h"
#include "client/vtctl/spec_templates.h"
#include "common/file_descriptor.h"
#include "common/status.h"
#include "common/subprocess.h"
#include "common/text.h"

namespace vtrain::vtctl {

absl::Status Init(const Arguments& arguments) {
  const std::string& path = arguments.spec_file;
  const auto file = FileDescriptor::Open(path, O_WRONLY | O_CREAT | O_EXCL);
  if (absl::IsAlreadyExists(file.status())) {
    return Refused(path, " already exists; name another file after the recipe");
  }
  VT_RETURN_IF_ERROR(file.status());
  VT_RETURN_IF_ERROR(file->Write(SpecTemplates().at(arguments.recipe)));
  return Print(arguments, {{"path", std::filesystem::absolute(path).string()}},
               absl::StrCat("Wrote ", Printable(path), ". Point its `data` at your videos, then: ",
                            "vtctl run ", Printable(path), "\n"));
}

absl::Status Export(const Arguments& arguments) {
  std::vector<std::string> command{SiblingProgram("vt-worker"), "export", "--weights",
                                   arguments.weights};
  if (arguments.latent_clips)
    command.push_back(absl::StrCat("--latent-clips=", *arguments.latent_clips));
  for (const std::string& format : arguments.lora_formats)
    command.push_back("--lora-format=" + format);
  command.insert(command.end(), {"--", arguments.path, arguments.destination});
  VT_ASSIGN_OR_RETURN(const Captured result, RunAndCapture(command, "", [] { return false; }));
  if (!result.exit.Is(0)) {
    return Refused(result.output.empty() ? "vt-worker " + result.exit.Describe() : result.output);
  }
  std::cerr << result.errors;
  v1::ModelExported exported;
  exported.set_path(ValidUtf8(std::filesystem::absolute(arguments.destination).string()));
  return Print(arguments, exported, Printable(exported.path()) + "\n");
}

}  // namespace vtrain::vtctl
