#include "worker/report/tensorboard.h"

#include <array>
#include <bit>

#include <absl/crc/crc32c.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>

#include "common/text.h"
#include "vtrain/tensorboard/v1/event.pb.h"

namespace vtrain::report {
namespace {

namespace tb = tensorboard::v1;

template <typename Integer>
std::string LittleEndian(Integer number) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(Integer)>>(number);
  return {bytes.begin(), bytes.end()};
}

std::string WithMaskedCrc(const std::string& bytes) {
  const auto crc = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  return bytes + LittleEndian<uint32_t>(std::rotr(crc, 15) + 0xa282ead8);
}

std::string Record(tb::Event event, int64_t step) {
  event.set_step(step);
  event.set_wall_time(absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()));
  const std::string bytes = event.SerializeAsString();
  return WithMaskedCrc(LittleEndian<uint64_t>(bytes.size())) + WithMaskedCrc(bytes);
}

tb::Value& Add(tb::Event& event, const std::string& tag) {
  tb::Value& value = *event.mutable_summary()->add_values();
  value.set_tag(tag);
  return value;
}

void AddScalar(tb::Event& event, const std::string& tag, double value) {
  Add(event, tag).set_scalar(static_cast<float>(value));
}

// TensorBoard reads text as Markdown, in which an indented block stays as it is.
void AddText(tb::Event& event, const std::string& tag, std::string_view text) {
  constexpr int kTextType = 7;
  std::string block;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    absl::StrAppend(&block, "    ", Printable(line), "\n");
  }
  tb::Value& value = Add(event, tag);
  value.mutable_metadata()->mutable_plugin()->set_name("text");
  value.mutable_tensor()->set_type(kTextType);
  value.mutable_tensor()->add_texts(block);
}

std::string EvaluationTag(std::string_view name) {
  return absl::ConsumePrefix(&name, "train/") ? absl::StrCat("train_clips/", name)
                                              : std::string(name);
}

}  // namespace

std::string TensorBoardStart(int64_t first_step) {
  tb::Event version;
  version.set_file_version("brain.Event:2");
  tb::Event start;
  start.mutable_session_log()->set_status(tb::STATUS_START);
  return Record(version, 0) + Record(start, first_step);
}

std::string TensorBoardRecord(const v1::StepCompleted& step) {
  tb::Event event;
  AddScalar(event, "train/loss", step.loss());
  AddScalar(event, "train/step_seconds", step.step_seconds());
  AddScalar(event, "train/data_wait_seconds", step.data_wait_seconds());
  for (const auto& [name, value] : step.metrics()) AddScalar(event, "train/" + name, value);
  return Record(event, step.step());
}

std::string TensorBoardRecord(const v1::EvaluationCompleted& evaluation, const Shown& shown) {
  tb::Event event;
  for (const auto& [name, value] : evaluation.metrics()) {
    AddScalar(event, EvaluationTag(name), value);
  }
  // TensorBoard tells the format from the bytes.
  for (const auto& [tag, picture] : shown.pictures) {
    Add(event, EvaluationTag(tag)).mutable_image()->set_png(picture);
  }
  for (const auto& [tag, text] : shown.texts) AddText(event, tag, text);
  return Record(event, evaluation.step());
}

}  // namespace vtrain::report
