#include "tests/fuzz/targets.h"

#include <filesystem>
#include <fstream>

#include <absl/log/check.h>
#include <absl/strings/str_split.h>

#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "common/status.h"
#include "common/text.h"
#include "tests/support/temporary_folder.h"
#include "worker/dataset/sources/sources.h"
#include "worker/program/archive/reader.h"
#include "worker/program/archive/shapes.h"
#include "worker/text/clean_prompt.h"
#include "worker/text/tokenizer.h"

namespace vtrain::fuzz {
namespace {

std::string Write(const std::string& name, std::string_view bytes) {
  static const test::TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / name;
  std::filesystem::remove(path);  // ext4 syncs a file that is truncated and written again.
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void CheckUtf8(std::string_view text) { CHECK_EQ(ValidUtf8(text), text); }

absl::Status List(const std::string& path) {
  constexpr int kEnoughSamples = 1000;  // A few bytes of Parquet can hold billions of rows.
  v1::Source source;
  source.set_path(path);
  int samples = 0;
  const auto check = [&](const dataset::Sample& sample, const std::string& problem) {
    CHECK(!sample.name.empty());
    CheckUtf8(sample.name);
    CheckUtf8(problem);
    for (const std::string& caption : sample.captions) CheckUtf8(caption);
    for (const auto& [name, text] : sample.fields) {
      CheckUtf8(name);
      CheckUtf8(text);
    }
    const media::Location& where = sample.media;
    if (where.kind == media::Location::Kind::kByteRange && problem.empty()) {
      CHECK_LE(where.offset + where.size, static_cast<int64_t>(std::filesystem::file_size(path)));
    }
    if (where.kind == media::Location::Kind::kTableCell) {
      VT_RETURN_IF_ERROR(dataset::ReadTableCell(where).status());
    }
    return ++samples < kEnoughSamples ? absl::OkStatus() : absl::CancelledError();
  };
  const absl::Status listed = dataset::ListSamples(source, {check, CheckUtf8});
  CHECK(samples > 0 || !listed.ok());
  CheckUtf8(listed.message());
  return listed;
}

absl::Status LoadSpec(const std::string& path) {
  VT_ASSIGN_OR_RETURN(const spec::LoadedSpec loaded, spec::Load(path));
  const absl::StatusOr<v1::JobSpec> resolved = spec::Resolve(loaded.spec);
  if (!resolved.ok()) return loaded.Locate(resolved.status());
  // The server parses and resolves again what a client has resolved.
  v1::JobSpec received;
  CHECK(received.ParseFromString(resolved->SerializeAsString()));
  CHECK_OK(spec::Resolve(received).status());
  return absl::OkStatus();
}

absl::Status Tokenize(const std::string& path) {
  constexpr int kMostTokens = 40;
  const absl::StatusOr<text::Tokenizer> tokenizer = text::Tokenizer::Read(path);
  CheckUtf8(tokenizer.status().message());
  VT_RETURN_IF_ERROR(tokenizer.status());
  try {
    for (const int64_t id : tokenizer->Encode(" a  cat</s> e\u0301\ufb01\t\xff猫 ", kMostTokens)) {
      CHECK(id >= 0 && id < tokenizer->vocabulary_size());
    }
  } catch (const std::runtime_error& error) {
    return Invalid(error.what());
  }
  return absl::OkStatus();
}

void CheckValues(const program::Argument& argument, const program::Graph& graph) {
  if (argument.kind == program::Argument::Kind::kValue) {
    CHECK_LT(static_cast<size_t>(argument.value()), graph.values.size());
  }
  for (const program::Argument& item : argument.items) CheckValues(item, graph);
}

absl::Status ReadProgram(std::string_view archive) {
  const absl::StatusOr<program::Graph> graph = program::ReadGraph(archive);
  CheckUtf8(graph.status().message());
  if (!graph.ok()) return graph.status();
  for (const program::Stored& stored : graph->stored) {
    CHECK_LE(stored.offset + stored.bytes, archive.size());
  }
  for (const program::Node& node : graph->nodes) {
    for (const auto& [name, input] : node.inputs) CheckValues(input, *graph);
    for (const program::Argument& output : node.outputs) CheckValues(output, *graph);
  }
  for (const auto& [name, output] : graph->outputs) CheckValues(output, *graph);
  program::InputShapes shapes;
  for (const program::ValueId input : graph->inputs) shapes[input] = {4, 5};
  return program::CheckShapes(*graph, shapes);
}

}  // namespace

absl::Status Run(std::string_view target, std::string_view input) {
  if (target == "program") return ReadProgram(input);
  if (target == "spec") return LoadSpec(Write("job.yaml", input));
  if (target == "tokenizer") return Tokenize(Write("tokenizer.json", input));
  if (target == "spiece") return Tokenize(Write("spiece.model", input));
  if (target == "clip") {  // A line for each of the first two files.
    const std::vector<std::string_view> files = absl::StrSplit(input, absl::MaxSplits('\n', 2));
    Write("tokenizer_config.json", files.size() > 1 ? files[1] : "{}");
    Write("merges.txt", files.size() > 2 ? files[2] : "");
    const absl::Status verdict = Tokenize(Write("vocab.json", files[0]));
    Write("tokenizer_config.json", "{}");  // The other tokenisers would read it.
    return verdict;
  }
  if (target == "prompt") {
    CheckUtf8(text::CleanPrompt(input));
    return absl::OkStatus();
  }
  if (target == "lists") {
    const std::string_view paths = input.substr(0, input.find('|'));
    Write("prompts.txt", input.substr(std::min(paths.size() + 1, input.size())));
    return List(Write("videos.txt", paths));
  }
  if (target == "tables") {  // DisCo's list, and then the files that it may name.
    std::vector<std::string_view> files = absl::StrSplit(input, absl::MaxSplits('|', 3));
    files.resize(4);
    Write("a.tsv", files[1]);
    Write("a.lineidx", files[2]);
    Write("b.tsv", files[3]);
    // A list that names any other file could make the fuzzer read all of this machine's.
    if (files[0].find_first_of("/\\") != std::string_view::npos) return absl::OkStatus();
    return List(Write("tables.yaml", files[0]));
  }
  CHECK(target == "csv" || target == "json" || target == "parquet" || target == "tar")
      << "no fuzzer is named '" << target << "'";
  return List(Write(absl::StrCat("input.", target), input));
}

}  // namespace vtrain::fuzz
