#include "worker/engine/sampling_record.h"

#include <utility>

#include <nlohmann/json.hpp>

#include "common/spec_writer.h"
#include "common/status.h"
#include "worker/cache/digest.h"
#include "worker/engine/sample_writer.h"

namespace vtrain::engine {
namespace {

// One may be chance, such as a lost machine.
constexpr int64_t kDeathsToGiveUp = 2;

// Only the recipe knows its keys for sampling, so this leaves out those that cannot be among them.
std::string SettingsOf(v1::JobSpec spec) {
  spec.clear_name();
  spec.clear_output();
  spec.clear_priority();
  spec.clear_resources();
  spec.clear_recovery();
  spec.clear_checkpoint();
  spec.clear_optimizer();
  spec.clear_train();
  spec.clear_eval();
  spec.clear_profile();
  return cache::Digest({spec::ToYaml(spec)});
}

}  // namespace

SamplingRecord::SamplingRecord(const checkpoint::Attempt& attempt, const v1::JobSpec& spec,
                               report::EventSink& events)
    : attempt_(attempt),
      events_(events),
      path_(attempt.run().root() / "sampling.json"),
      settings_(SettingsOf(spec)) {
  auto saved =
      nlohmann::json::parse(ReadFile(path_).value_or(""), nullptr, /*allow_exceptions=*/false);
  if (!saved.is_object() || saved["settings"] != settings_) return;
  const auto number = [&](const char* key, int64_t otherwise) {
    return saved[key].is_number_integer() ? saved[key].get<int64_t>() : otherwise;
  };
  done_ = number("done", kNone);
  fatal_ = number("fatal", kNone);
  deaths_ = number("deaths", 0);
  if (const int64_t step = number("under_way", kNone); step != kNone) {
    fatal_ = step;
    ++deaths_;
  }
}

absl::Status SamplingRecord::Rewind(int64_t step) {
  // Without a checkpoint, the first weights may have changed too.
  if (done_ == kNone || (step > 0 && done_ <= step)) return absl::OkStatus();
  done_ = kNone;
  return Write();
}

absl::StatusOr<bool> SamplingRecord::Begin(int64_t step, const Generation& generation) {
  if (deaths_ >= kDeathsToGiveUp) {
    if (std::exchange(announced_, true)) return false;
    events_.Notice(absl::StrCat(
        "no more sample videos are generated, since ", deaths_,
        " attempts in a row ended while generating them; make them smaller, or delete ",
        path_.string(), " before a resume to try again"));
    return false;
  }
  if (step == fatal_) {
    events_.Notice(absl::StrCat("the sample videos of step ", step,
                                " are left out, since an attempt ended while generating them"));
    return false;
  }
  const std::filesystem::path last_file =
      attempt_.run().root() / "samples" /
      (checkpoint::StepName(step) + SampleWriter::LastEnding(generation));
  if (step == done_ && Exists(last_file)) return false;
  under_way_ = step;
  VT_RETURN_IF_ERROR(Write());
  return true;
}

absl::Status SamplingRecord::End(bool whole) {
  done_ = whole ? under_way_ : kNone;
  under_way_ = kNone;
  deaths_ = 0;
  return Write();
}

absl::Status SamplingRecord::Abandon() {
  return std::exchange(under_way_, kNone) == kNone ? absl::OkStatus() : Write();
}

absl::Status SamplingRecord::Write() const {
  const nlohmann::json record{{"settings", settings_},
                              {"under_way", under_way_},
                              {"done", done_},
                              {"fatal", fatal_},
                              {"deaths", deaths_}};
  return attempt_.CommitFile(path_, record.dump() + "\n");
}

}  // namespace vtrain::engine
