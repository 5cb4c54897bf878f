#include "worker/recipes/exported/validation.h"

#include <algorithm>
#include <map>

#include "common/status.h"
#include "common/text.h"

namespace vtrain::recipes::exported {
namespace {

constexpr const char* kKey = "exported.eval_program";

absl::StatusOr<program::ValueId> FindSample(const program::Graph& graph) {
  const program::Argument* sample = FindOutput(graph, "sample");
  if (sample != nullptr && sample->kind == program::Argument::Kind::kValue) {
    const std::vector<program::Size>& sizes = graph.values[sample->value()].sizes;
    if (sizes.size() == 5 && sizes[1].Is(3)) return sample->value();
  }
  return Invalid("eval.samples: needs ", kKey,
                 " to return 'sample', of [B, 3, T, H, W] in [-1, 1]");
}

}  // namespace

absl::Status CheckSameModule(const program::Graph& trained, const program::Graph& evaluated) {
  std::map<std::string, const program::Stored*> known;
  for (const program::Stored& stored : trained.stored) {
    for (const std::string& name : stored.names) known[name] = &stored;
  }
  for (const program::Stored& stored : evaluated.stored) {
    if (stored.kind == program::Stored::Kind::kConstant) continue;
    const auto found = known.find(stored.name());
    if (found != known.end() && found->second->kind == stored.kind &&
        found->second->sizes == stored.sizes && found->second->type == stored.type) {
      continue;
    }
    return Invalid("exported.program has no such tensor as its ", Printable(stored.name()),
                   "; export both from one module");
  }
  return absl::OkStatus();
}

absl::StatusOr<Validation> Validation::Create(const v1::JobSpec& spec,
                                              const program::Program& program,
                                              const program::Placement& placement) {
  Validation validation;
  VT_ASSIGN_OR_RETURN(validation.scalars_, About(kKey, ScalarsOf(program.graph())));
  if (validation.scalars_.empty()) return Invalid(kKey, ": returns no scalar to serve as a score");
  if (validation.scalars_.contains("clips")) {
    return Invalid(kKey, ": returns 'clips', and val/clips is vtrain's own; choose another key");
  }
  program::Goal goal{.assertions = program.Assertions()};
  for (const auto& [name, scalar] : validation.scalars_) {
    if (scalar.kind == program::Argument::Kind::kValue) goal.values.push_back(scalar.value());
    const bool minimised = name == "loss" || std::ranges::count(spec.exported().parts(), name,
                                                                &v1::ExportedPart::loss);
    validation.scores_.push_back(
        {name, minimised, {{"program", spec.exported().eval_program()}, {"mean_over", "clips"}}});
  }
  if (spec.eval().samples() > 0) {
    VT_ASSIGN_OR_RETURN(validation.sample_, FindSample(program.graph()));
    goal.values.push_back(*validation.sample_);
  }
  VT_ASSIGN_OR_RETURN(
      validation.runner_,
      About("exported.blocks",
            program::Runner::Create(program, placement, {Needed(program, goal), goal.values})));
  return validation;
}

engine::Evaluation Validation::Run(const program::Frame& inputs,
                                   const program::Settings& settings) const {
  const program::Frame results = runner_->Run(inputs, settings);
  engine::Evaluation evaluation;
  for (const auto& [name, scalar] : scalars_) {
    evaluation.scores[name] = ValueOf(scalar, results, settings.device);
  }
  if (sample_) {
    const at::Tensor video = results.at(*sample_).toTensor()[0].to(at::kFloat).clamp(-1, 1);
    evaluation.sample =
        ((video + 1) * 127.5).round().to(at::kByte).permute({1, 2, 3, 0}).contiguous();
  }
  return evaluation;
}

}  // namespace vtrain::recipes::exported
