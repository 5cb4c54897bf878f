// The commands that look at training data on this machine.
#include <unistd.h>

#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "client/vtctl/commands.h"
#include "client/vtctl/data_program.h"
#include "client/vtctl/data_text.h"
#include "common/file_system.h"
#include "common/rpc.h"
#include "common/spec_fields.h"
#include "common/status.h"
#include "common/text.h"
#include "common/yaml_file.h"

namespace vtrain::vtctl {
namespace {

namespace fs = std::filesystem;

bool IsSpec(const fs::path& path) {
  if (IsFolder(path)) return false;
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  const bool yaml = extension == ".yaml" || extension == ".yml";
  if (!yaml && extension != ".json" && !extension.empty()) return false;
  // A pipe can be read only once, and no dataset comes through one.
  if (std::error_code error; fs::is_fifo(path, error)) return true;
  const absl::StatusOr<YAML::Node> root = ReadYaml(path);
  if (!root.ok() || !root->IsMap()) return yaml;
  if (yaml) return !(*root)["img"];  // As DisCo's lists of TSV files have.
  const YAML::Node data = (*root)["data"], output = (*root)["output"];
  return (data && data.IsMap()) || (output && output.IsScalar());
}

absl::Status SetSourceKey(const std::string& assignment, v1::Source& source) {
  const std::vector<std::string> keys{"layout", "media_column", "caption_column", "base",
                                      "frames_fps"};
  const auto [key, value] =
      std::pair<std::string, std::string>(absl::StrSplit(assignment, absl::MaxSplits('=', 1)));
  if (std::ranges::count(keys, key) == 0 || value.empty()) {
    return Invalid("a dataset takes KEY=VALUE for ", absl::StrJoin(keys, ", "));
  }
  const std::string text = key == "base" ? fs::absolute(value).string() : value;
  if (ValidUtf8(text) != text) return Invalid("it is not UTF-8 text");
  return spec::SetFromText(source, *v1::Source::descriptor()->FindFieldByName(key), text);
}

// A spec with nothing but the dataset.
absl::StatusOr<v1::JobSpec> DatasetSpec(const Arguments& arguments) {
  if (arguments.spec_file.empty()) return Invalid("the path is empty");
  // The form that a spec's paths have, so that a later run finds these files in the cache.
  fs::path path = fs::absolute(arguments.spec_file);
  std::error_code error;
  if (std::ranges::count(path, "..") > 0 && Exists(path)) path = fs::canonical(path, error);
  path = path.lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  if (ValidUtf8(path.native()) != path.native()) {
    return Invalid("'", ValidUtf8(path.native()), "' is not UTF-8 text");
  }
  v1::JobSpec spec;
  v1::Source& source = *spec.mutable_data()->add_train();
  source.set_path(path);
  for (const std::string& assignment : arguments.overrides) {
    VT_RETURN_IF_ERROR(About("--set " + assignment, SetSourceKey(assignment, source)));
  }
  return spec;
}

// Prints a report that comes in pieces, without keeping its files.
class ReportPrinter {
 public:
  explicit ReportPrinter(bool json) : json_(json) {}

  absl::Status Take(const v1::DataReport& piece) {
    if (piece.has_summary()) problems_ = piece.summary().problems();
    return json_ ? TakeAsJson(piece) : TakeAsText(piece);
  }
  int problems() const { return problems_; }

 private:
  absl::Status TakeAsJson(const v1::DataReport& piece) {
    constexpr std::string_view kStart = R"({"files":[)";
    std::string text(std::exchange(started_, true) ? "" : kStart);
    for (const v1::DataFile& file : piece.files()) {
      absl::StrAppend(&text, files_++ == 0 ? "\n" : ",\n", ToJson(file));
    }
    if (!piece.has_summary()) return Write(text);
    // Protobuf's form of the rest starts with its empty list of files.
    return Write(absl::StrCat(text, "\n", absl::StripPrefix(ToJson(piece), kStart), "\n"));
  }

  absl::Status TakeAsText(const v1::DataReport& piece) {
    if (shown_.files_size() < kProblemsShown || piece.has_summary()) shown_.MergeFrom(piece);
    while (shown_.files_size() > kProblemsShown) shown_.mutable_files()->RemoveLast();
    return piece.has_summary() ? Write(ReportText(shown_, Screen::Of(STDOUT_FILENO)))
                               : absl::OkStatus();
  }

  const bool json_;
  bool started_ = false;
  int64_t files_ = 0;
  int problems_ = 0;
  v1::DataReport shown_;
};

absl::Status Report(const Arguments& arguments, const v1::JobSpec& spec,
                    std::vector<std::string> command) {
  if (!arguments.json()) command.emplace_back("--only-problems");
  ReportPrinter printer(arguments.json());
  v1::DataReport piece;
  VT_RETURN_IF_ERROR(RunDataProgram(command, spec, piece, [&] { return printer.Take(piece); }));
  if (!arguments.strict || printer.problems() == 0) return absl::OkStatus();
  return Refused("--strict allows no problem, and there is one in ",
                 Counted(printer.problems(), "file"));
}

absl::Status CheckDataset(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(const v1::JobSpec spec, DatasetSpec(arguments));
  return Report(arguments, spec, {"check", "--only-dataset"});
}

}  // namespace

absl::Status CheckData(const Arguments& arguments) {
  if (IsSpec(arguments.spec_file)) {
    VT_ASSIGN_OR_RETURN(const spec::LoadedSpec loaded, LoadAndResolve(arguments));
    return loaded.Locate(Report(arguments, loaded.spec, {"check"}));
  }
  // The user has written no spec whose keys could be named.
  const absl::Status status = CheckDataset(arguments);
  return {status.code(),
          absl::StripPrefix(absl::StripPrefix(status.message(), "data.train[0]."), "path: ")};
}

absl::Status PreviewData(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(const spec::LoadedSpec loaded, LoadAndResolve(arguments));
  v1::DataPreview preview;
  return loaded.Locate(RunDataProgram(
      {"preview", absl::StrCat("--clips=", arguments.clips), "--", arguments.preview_folder},
      loaded.spec, preview,
      [&] { return Print(arguments, preview, PreviewText(preview, Screen::Of(STDOUT_FILENO))); }));
}

}  // namespace vtrain::vtctl
