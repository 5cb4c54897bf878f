#include "worker/recipes/exported/phases.h"

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "common/pattern.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/program/archive/shapes.h"

namespace vtrain::recipes::exported {
namespace {

using program::Argument;
using program::Goal;
using program::Program;
using program::Selection;
using program::ValueId;

bool IsEnginesMetric(std::string_view name, const std::vector<PartSpec>& parts) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"step", "clips", "skipped", "lr", "grad_norm", "loss_scale", "clips_per_second",
       "peak_memory_bytes", "step_seconds", "data_wait_seconds", "forward_seconds",
       "backward_seconds", "communication_seconds", "update_seconds"});
  if (name.starts_with("val/")) return true;
  for (const PartSpec& part : parts) absl::ConsumePrefix(&name, part.options.name() + "/");
  return std::ranges::count(kNames, name) > 0;
}

absl::StatusOr<ValueId> FindLoss(const Program& program, const Scalars& scalars,
                                 const std::string& key) {
  const program::Graph& graph = program.graph();
  const Argument* loss = FindOutput(graph, key);
  if (loss == nullptr) {
    const auto keys = absl::StrJoin(graph.outputs, ", ", [](std::string* text, const auto& output) {
      text->append(Printable(output.first));
    });
    return Invalid("the program returns no '", key, "'; its keys are: ", keys);
  }
  if (loss->kind != Argument::Kind::kValue || !graph.values[loss->value()].is_tensor) {
    return Invalid("'", key, "' is not a tensor");
  }
  if (scalars.contains(key)) return loss->value();
  const int producer = program.ProducerOf(loss->value());
  return Invalid("'", key, "' must be a real scalar, and has the shape ",
                 program::DescribeSizes(graph.values[loss->value()]),
                 producer == program::kNoOperation
                     ? ""
                     : "; it comes from " + Printable(graph.nodes[producer].Describe()));
}

class Planner {
 public:
  Planner(const Program& program, const program::Placement& placement,
          const std::vector<PartSpec>& parts)
      : program_(program), placement_(placement), parts_(parts) {}

  absl::StatusOr<std::vector<PartPhase>> Plan() {
    VT_ASSIGN_OR_RETURN(const Scalars scalars,
                        About("exported.program", ScalarsOf(program_.graph())));
    for (const PartSpec& part : parts_)
      VT_RETURN_IF_ERROR(About(part.loss_key, Add(part, scalars)));
    for (const auto& [name, scalar] : scalars) {
      if (IsEnginesMetric(name, parts_)) {
        return Invalid("exported.program: returns '", Printable(name),
                       "', which is one of vtrain's own metrics; choose another key");
      }
      Goal goal;
      if (scalar.kind == Argument::Kind::kValue) goal.values.push_back(scalar.value());
      const std::optional<size_t> minimiser = FirstToMinimise(name);
      phases_[minimiser ? *minimiser : Assign(goal)].metrics[name] = scalar;
    }
    for (const program::Stored& stored : program_.graph().stored) {
      if (!program_.IsWritten(stored.value)) continue;
      const int owner = placement_.Find(stored)->part;
      goals_[owner].values.push_back(stored.value);
      phases_[owner].buffers.push_back(&stored);
    }
    for (const int assertion : program_.Assertions()) Assign({.assertions = {assertion}});
    VT_RETURN_IF_ERROR(About("exported.blocks", MakeRunners()));
    return std::move(phases_);
  }

 private:
  absl::Status Add(const PartSpec& part, const Scalars& scalars) {
    VT_ASSIGN_OR_RETURN(const ValueId loss, FindLoss(program_, scalars, part.options.loss()));
    std::vector<ValueId> trained;
    for (const program::Stored& stored : program_.graph().stored) {
      if (program::IsWeight(stored) && stored.requires_grad &&
          placement_.Find(stored)->part == std::ssize(phases_) &&
          !MatchesAny(part.options.optimizer().freeze(), stored.name())) {
        trained.push_back(stored.value);
      }
    }
    const Selection& flows = differentiated_.emplace_back(Differentiated(program_, trained));
    const auto reached = [&](int last) { return last != program::kNoOperation && flows[last]; };
    if (!reached(program_.ProducerOf(loss)) && !reached(program_.LastWriterOf(loss))) {
      return Invalid("no gradient flows from '", part.options.loss(),
                     "' to a trained parameter of the part '", part.options.name(), "'");
    }
    phases_.push_back({.loss = loss});
    for_loss_.push_back(Needed(program_, goals_.emplace_back(Goal{{loss}})));
    return absl::OkStatus();
  }

  std::optional<size_t> FirstToMinimise(const std::string& key) const {
    std::optional<size_t> first;
    for (size_t i = 0; i < parts_.size(); ++i) {
      const v1::ExportedPart& part = parts_[i].options;
      if (part.loss() != key) continue;
      if (!first || part.start_step() < parts_[*first].options.start_step()) first = i;
    }
    return first;
  }

  // Adds it to the goal of the phase that it returns.
  size_t Assign(const Goal& extra) {
    std::vector<int64_t> costs(phases_.size());
    const Selection needed = phases_.size() > 1 ? Needed(program_, extra) : Selection();
    for (size_t i = 0; i < needed.size(); ++i) {
      for (size_t k = 0; k < costs.size(); ++k) costs[k] += needed[i] && !for_loss_[k][i] ? 1 : 0;
    }
    const size_t cheapest = std::ranges::min_element(costs) - costs.begin();
    std::ranges::copy(extra.values, std::back_inserter(goals_[cheapest].values));
    std::ranges::copy(extra.assertions, std::back_inserter(goals_[cheapest].assertions));
    return cheapest;
  }

  absl::Status MakeRunners() {
    const Selection first = Needed(program_, goals_.front());
    std::vector<ValueId> kept = goals_.front().values;
    for (int i = 1; i < std::ssize(phases_); ++i) {
      const Selection rest = Remaining(program_, goals_[i], differentiated_[i], first);
      for (const ValueId value : Given(program_, rest, goals_[i].values)) {
        if (program_.ProducerOf(value) == program::kNoOperation) continue;
        phases_[i].reused.push_back(value);
        kept.push_back(value);
      }
      VT_ASSIGN_OR_RETURN(phases_[i].runner, program::Runner::Create(program_, placement_,
                                                                     {rest, goals_[i].values, i}));
    }
    VT_ASSIGN_OR_RETURN(phases_.front().runner,
                        program::Runner::Create(program_, placement_, {first, kept, 0}));
    return absl::OkStatus();
  }

  const Program& program_;
  const program::Placement& placement_;
  const std::vector<PartSpec>& parts_;
  // Each is by part.
  std::vector<PartPhase> phases_;
  std::vector<Goal> goals_;
  std::vector<Selection> for_loss_, differentiated_;
};

}  // namespace

absl::StatusOr<std::vector<PartPhase>> PlanPhases(const Program& program,
                                                  const program::Placement& placement,
                                                  const std::vector<PartSpec>& parts) {
  return Planner(program, placement, parts).Plan();
}

}  // namespace vtrain::recipes::exported
