#include "worker/program/runner.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "common/status.h"
#include "worker/program/program_block.h"

namespace vtrain::program {
namespace {

// Values at a block's edge. Only their tensors pass through the seam.
struct Edge {
  void Add(ValueId value, c10::IValue held, nn::Tensors& tensors) {
    if (held.isTensor() && held.toTensor().defined()) {
      tensor_values.push_back(value);
      tensors.push_back(std::move(held).toTensor());
    } else {
      numbers[value] = std::move(held);
    }
  }

  void Fill(const nn::Tensors& tensors, Frame& frame) const {
    frame.insert(numbers.begin(), numbers.end());
    for (size_t i = 0; i < tensors.size(); ++i) frame[tensor_values[i]] = tensors[i];
  }

  std::vector<ValueId> tensor_values;
  Frame numbers;
};

void Clone(c10::IValue& held) { held = held.toTensor().clone(); }

}  // namespace

absl::StatusOr<Runner> Runner::Create(const Program& program, const Placement& placement,
                                      Task task) {
  VT_ASSIGN_OR_RETURN(std::vector<Segment> segments,
                      CutIntoSegments(program, placement, task.operations, task.results));
  return Runner(program, placement, std::move(task), std::move(segments));
}

Runner::Runner(const Program& program, const Placement& placement, Task task,
               std::vector<Segment> segments)
    : program_(&program),
      placement_(&placement),
      task_(std::move(task)),
      given_(Given(program, task_.operations, task_.results)),
      segments_(std::move(segments)) {}

at::Tensor Runner::ValueOf(const Stored& stored, at::Device device) const {
  const Placement::Home* home = placement_->Find(stored);
  if (home == nullptr) return program_->Constant(stored, device);
  if (home->buffer != nullptr) return home->buffer->value;
  const at::Tensor& value = home->parameter->value;
  return home->part == task_.trained_part || !value.requires_grad() ? value : value.detach();
}

Frame Runner::Run(Frame given, const Settings& settings) const {
  Frame frame;
  for (const ValueId value : given_) {
    const Stored* stored = program_->StoredAs(value);
    const Placement::Home* home = stored != nullptr ? placement_->Find(*stored) : nullptr;
    if (home != nullptr && home->block != nullptr) continue;
    frame[value] = stored != nullptr ? ValueOf(*stored, settings.device) : given.at(value);
    const bool is_input = program_->ProducerOf(value) == kNoOperation;
    if (is_input && program_->IsWritten(value)) Clone(frame[value]);
  }
  given.clear();
  for (const Segment& segment : segments_) {
    segment.block != nullptr ? RunBlock(segment, frame, settings)
                             : RunSteps(segment, frame, settings);
  }
  return frame;
}

void Runner::RunSteps(const Segment& segment, Frame& frame, const Settings& settings) const {
  for (const Segment::Step& step : segment.steps) {
    program_->operations()[step.operation].Run(frame, settings);
    for (const ValueId value : step.last_uses) frame.erase(value);
  }
}

void Runner::RunBlock(const Segment& segment, Frame& frame, const Settings& settings) const {
  const at::AutoGradMode grad(segment.differentiable && at::GradMode::is_enabled());
  Edge entry;
  nn::Tensors arguments;
  for (const ValueId input : segment.inputs) {
    c10::IValue held = frame.at(input);
    if (segment.cloned_before.contains(input)) Clone(held);
    entry.Add(input, std::move(held), arguments);
  }
  for (const ValueId value : segment.last_uses) frame.erase(value);
  const auto exit = std::make_shared<Edge>();
  const auto work = [this, &segment, settings, entry, exit](const nn::Tensors& inputs) {
    Frame own;
    entry.Fill(inputs, own);
    for (const ValueId value : segment.cloned_inside) Clone(own.at(value));
    for (const ValueId value : segment.parameters) {
      own[value] = ValueOf(*program_->StoredAs(value), settings.device);
    }
    RunSteps(segment, own, settings);
    *exit = {};
    nn::Tensors outputs;
    for (const ValueId value : segment.outputs) exit->Add(value, own.at(value), outputs);
    for (at::Tensor& output : outputs) {
      // An input's gradient would arrive only when the block before this one is reached.
      const auto same = [&](const at::Tensor& input) { return input.is_same(output); };
      if (std::ranges::any_of(inputs, same)) output = output.alias();
    }
    return outputs;
  };
  exit->Fill(ProgramBlock::Call(*segment.block, std::move(arguments), work), frame);
  for (const ValueId value : segment.cloned_after) Clone(frame.at(value));
}

}  // namespace vtrain::program
