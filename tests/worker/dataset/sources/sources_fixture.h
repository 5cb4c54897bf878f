#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "common/status.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"
#include "worker/dataset/sources/sources.h"

namespace vtrain::dataset {

using test::FailsWith;
using test::Must;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class SourcesTest : public testing::Test {
 protected:
  std::string Path(const std::string& name) const { return folder_.path() / name; }

  void Write(const std::string& name, std::string_view bytes = "") const {
    std::filesystem::create_directories(std::filesystem::path(Path(name)).parent_path());
    std::ofstream(Path(name), std::ios::binary) << bytes;
  }

  // Each sample as "name [caption] field=text !problem".
  absl::StatusOr<std::vector<std::string>> List(const std::string& name = "") {
    source_.set_path(Path(name));
    locations_.clear();
    notes_.clear();
    std::vector<std::string> lines;
    const auto on_sample = [&](const Sample& sample, const std::string& problem) {
      std::string& line = lines.emplace_back(sample.name);
      for (const std::string& caption : sample.captions) absl::StrAppend(&line, " [", caption, "]");
      for (const auto& [key, text] : sample.fields) absl::StrAppend(&line, " ", key, "=", text);
      if (!problem.empty()) line += " !" + absl::StrReplaceAll(problem, {{Path(""), ""}});
      locations_.push_back(sample.media);
      return absl::OkStatus();
    };
    const auto on_note = [&](const std::string& note) {
      notes_.push_back(note.substr(source_.path().size() + 2));
    };
    VT_RETURN_IF_ERROR(ListSamples(source_, {on_sample, on_note}));
    return lines;
  }

  absl::StatusOr<std::vector<std::string>> ListFile(const std::string& name,
                                                    std::string_view bytes) {
    Write(name, bytes);
    return List(name);
  }

  test::TemporaryFolder folder_;
  v1::Source source_;
  std::vector<media::Location> locations_;
  std::vector<std::string> notes_;
};

}  // namespace vtrain::dataset
