#include "worker/program/frozen_program.h"

#include "common/status.h"
#include "common/text.h"
#include "worker/program/archive/shapes.h"

namespace vtrain::program {
namespace {

absl::Status CheckFrozen(const Program& program) {
  const Graph& graph = program.graph();
  for (const Stored& stored : graph.stored) {
    if (!program.IsWritten(stored.value)) continue;
    return Invalid(Printable(graph.nodes[program.LastWriterOf(stored.value)].Describe()),
                   " updates ", Printable(stored.name()), "; export the module in eval mode");
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (!program.operations()[i].draws()) continue;
    return Invalid(Printable(graph.nodes[i].Describe()),
                   " is random; export the module in eval mode");
  }
  for (const ValueId input : graph.inputs) {
    if (graph.values[input].is_tensor) continue;
    return Invalid("its input ", Printable(graph.values[input].name), " is not a tensor");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<FrozenProgram>> FrozenProgram::Load(
    const std::filesystem::path& file) {
  VT_ASSIGN_OR_RETURN(std::unique_ptr<Program> loaded, Program::Load(file));
  std::unique_ptr<FrozenProgram> frozen(new FrozenProgram(std::move(loaded)));
  const Program& program = *frozen->program_;
  VT_RETURN_IF_ERROR(CheckFrozen(program));
  for (const auto& [name, output] : program.graph().outputs) {
    if (output.kind != Argument::Kind::kValue ||
        !program.graph().values[output.value()].is_tensor) {
      return Invalid("returns something that is not a tensor");
    }
    frozen->outputs_.push_back(output.value());
  }
  const Goal goal{frozen->outputs_, program.Assertions()};
  VT_ASSIGN_OR_RETURN(frozen->runner_, Runner::Create(program, frozen->placement_,
                                                      {Needed(program, goal), goal.values}));
  return frozen;
}

std::vector<Value> FrozenProgram::Inputs() const { return ValuesOf(program_->graph().inputs); }

std::vector<Value> FrozenProgram::Outputs() const { return ValuesOf(outputs_); }

std::vector<Value> FrozenProgram::ValuesOf(const std::vector<ValueId>& ids) const {
  std::vector<Value> values;
  values.reserve(ids.size());
  for (const ValueId id : ids) values.push_back(program_->graph().values[id]);
  return values;
}

absl::Status FrozenProgram::Accepts(const std::vector<std::vector<int64_t>>& shapes) const {
  const Graph& graph = program_->graph();
  if (shapes.size() != graph.inputs.size()) {
    return Invalid("takes ", Counted(std::ssize(graph.inputs), "tensor"), ", not ", shapes.size());
  }
  InputShapes by_input;
  for (size_t i = 0; i < shapes.size(); ++i) by_input[graph.inputs[i]] = shapes[i];
  return CheckShapes(graph, by_input);
}

nn::Tensors FrozenProgram::Run(const nn::Tensors& inputs, at::ScalarType type) const {
  Frame given;
  for (size_t i = 0; i < inputs.size(); ++i) given[program_->graph().inputs.at(i)] = inputs[i];
  const Frame results = runner_->Run(std::move(given), {inputs.at(0).device(), type});
  nn::Tensors outputs;
  for (const ValueId output : outputs_) outputs.push_back(results.at(output).toTensor());
  return outputs;
}

}  // namespace vtrain::program
