#include "worker/report/tensorboard.h"

#include <array>
#include <bit>

#include <absl/crc/crc32c.h>
#include <absl/time/clock.h>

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

std::string TensorBoardRecord(const v1::EvaluationCompleted& evaluation,
                              const std::map<std::string, std::string>& pictures) {
  tb::Event event;
  for (const auto& [name, value] : evaluation.metrics()) AddScalar(event, name, value);
  // TensorBoard tells the format from the bytes.
  for (const auto& [tag, picture] : pictures) Add(event, tag).mutable_image()->set_png(picture);
  return Record(event, evaluation.step());
}

}  // namespace vtrain::report
