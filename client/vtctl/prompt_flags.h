// The flags of `vtctl sample` that say what is to be generated.
#pragma once

#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <absl/status/statusor.h>

#include "vtrain/v1/diffusion.pb.h"

namespace vtrain::vtctl {

class PromptFlags {
 public:
  // It must outlive the verb.
  void AddTo(CLI::App& verb);
  // None, if no flag gives one.
  absl::StatusOr<std::vector<v1::Prompt>> Prompts() const;

 private:
  absl::StatusOr<std::vector<v1::Prompt>> ReadPromptFile() const;

  v1::Prompt shared_;  // All but the text and the task.
  std::vector<std::string> texts_;
  std::string task_, file_, delimiter_ = "|";
};

}  // namespace vtrain::vtctl
