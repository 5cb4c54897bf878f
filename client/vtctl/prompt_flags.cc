#include "client/vtctl/prompt_flags.h"

#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "client/vtctl/verbs.h"
#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "common/spec_fields.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

namespace fs = std::filesystem;

std::string Absolute(const fs::path& path) { return ValidUtf8(fs::absolute(path).string()); }

std::string Unquoted(std::string_view cell) {
  cell = absl::StripAsciiWhitespace(cell);
  const bool quoted =
      cell.size() >= 2 && cell.front() == cell.back() && (cell[0] == '"' || cell[0] == '\'');
  return ValidUtf8(quoted ? cell.substr(1, cell.size() - 2) : cell);
}

}  // namespace

void PromptFlags::AddTo(CLI::App& verb) {
  const auto add_file = [&](const char* name, std::string* (v1::Prompt::*field)(),
                            const char* help) {
    return verb
        .add_option_function<std::string>(
            name, [this, field](const std::string& path) { *(shared_.*field)() = Absolute(path); },
            help)
        ->type_name(kFileType);
  };
  CLI::Option* text =
      verb.add_option("--prompt", texts_, "One sample for each")->allow_extra_args(false);
  verb.add_option_function<uint32_t>(
      "--seed", [this](uint32_t seed) { shared_.set_seed(seed); },
      "Of each sample that these flags ask for");
  CLI::Option* image = add_file("--image", &v1::Prompt::mutable_image,
                                "The first frame, ShowHowTo's scene, or DisCo's reference");
  add_file("--mask", &v1::Prompt::mutable_mask, "DisCo: the reference's foreground, in white");
  add_file("--pose", &v1::Prompt::mutable_pose,
           "DisCo: skeletons, as an image, a video or a folder");
  CLI::Option* step = verb.add_option_function<std::vector<std::string>>(
                              "--step",
                              [this](const std::vector<std::string>& steps) {
                                for (const std::string& one : steps)
                                  shared_.add_steps(ValidUtf8(one));
                              },
                              "ShowHowTo: one frame of the strip for each")
                          ->allow_extra_args(false);
  CLI::Option* file =
      verb.add_option("--prompt-file", file_,
                      "ShowHowTo: a strip for each line, an image and then its steps")
          ->type_name(kFileType)
          ->excludes(text, image, step);
  verb.add_option("--delimiter", delimiter_, "Between the parts of such a line")
      ->capture_default_str()
      ->needs(file);
  add_file("--last-image", &v1::Prompt::mutable_last_image, "Unified: the last frame");
  add_file("--source", &v1::Prompt::mutable_source,
           "Unified: what to edit as --prompt says, or without one to describe");
  verb.add_option("--task", task_,
                  "Unified: such as video_to_text, which makes --prompt a question");
}

absl::StatusOr<std::vector<v1::Prompt>> PromptFlags::Prompts() const {
  v1::Prompt prompt = shared_;
  if (!task_.empty()) {
    VT_RETURN_IF_ERROR(About(
        "--task",
        spec::SetFromText(prompt, *v1::Prompt::descriptor()->FindFieldByName("task"), task_)));
  }
  std::vector<v1::Prompt> prompts;
  if (!file_.empty()) {
    VT_ASSIGN_OR_RETURN(prompts, About("--prompt-file", ReadPromptFile()));
    for (v1::Prompt& one : prompts) one.MergeFrom(prompt);
    return prompts;
  }
  for (const std::string& text : texts_) prompts.emplace_back(prompt).set_text(ValidUtf8(text));
  if (!prompts.empty() || prompt.ByteSizeLong() == 0) return prompts;
  prompts.push_back(prompt);
  prompt.clear_seed();
  if (prompt.ByteSizeLong() == 0)
    return Invalid("--seed requires --prompt; the run's own prompts have their seeds");
  return prompts;
}

absl::StatusOr<std::vector<v1::Prompt>> PromptFlags::ReadPromptFile() const {
  if (delimiter_.empty()) return Invalid("its --delimiter is empty");
  VT_ASSIGN_OR_RETURN(const std::string contents, ReadFile(file_));
  std::vector<v1::Prompt> prompts;
  for (int number = 0; std::string_view line : absl::StrSplit(contents, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    const std::vector<std::string_view> cells = absl::StrSplit(line, delimiter_);
    if (cells.size() < 2)
      return Invalid(file_, ":", number, ": needs an image and its steps, with '", delimiter_,
                     "' between them");
    v1::Prompt& prompt = prompts.emplace_back();
    const fs::path image = Unquoted(cells.front());
    prompt.set_image(Absolute(Exists(image) ? image : fs::path(file_).parent_path() / image));
    for (size_t i = 1; i < cells.size(); ++i) prompt.add_steps(Unquoted(cells[i]));
  }
  if (prompts.empty()) return Invalid(file_, " has no line with a prompt");
  return prompts;
}

}  // namespace vtrain::vtctl
