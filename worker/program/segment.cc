#include "worker/program/segment.h"

#include <algorithm>
#include <limits>
#include <map>

#include "common/status.h"
#include "common/text.h"

namespace vtrain::program {
namespace {

class Cutter {
 public:
  Cutter(const Program& program, const Placement& placement, const Selection& selection,
         const std::vector<ValueId>& results)
      : program_(program),
        placement_(placement),
        last_use_(program.graph().values.size(), kNoOperation),
        last_write_(last_use_) {
    for (int i = 0; i < std::ssize(selection); ++i) {
      if (!selection[i]) continue;
      for (const ValueId value : ValuesOf(i)) last_use_[value] = i;
      for (const ValueId value : program.operations()[i].writes()) {
        last_write_[program.StorageOf(value)] = i;
      }
    }
    for (const ValueId result : results) last_use_[result] = std::numeric_limits<int>::max();
  }

  Segment::Step StepOf(int operation) const {
    Segment::Step step{operation};
    for (const ValueId value : ValuesOf(operation)) {
      if (last_use_[value] == operation) step.last_uses.push_back(value);
    }
    return step;
  }

  absl::Status Enclose(Segment& segment) const {
    const int first = segment.steps.front().operation, last = segment.steps.back().operation;
    std::set<ValueId> seen, written;
    for (const Segment::Step& step : segment.steps) {
      const Operation& operation = program_.operations()[step.operation];
      segment.differentiable |= operation.passes_gradients();
      for (const ValueId read : operation.reads()) {
        if (!seen.insert(read).second) continue;
        (IsHeld(read) ? segment.parameters : segment.inputs).push_back(read);
        if (last_use_[read] <= last) segment.last_uses.push_back(read);
      }
      for (const ValueId value : operation.writes()) written.insert(program_.StorageOf(value));
      for (const auto& result : operation.results()) {
        seen.insert(result.value);
        if (!result.in_place && last_use_[result.value] > last) {
          segment.outputs.push_back(result.value);
        }
      }
    }
    std::map<ValueId, Crossing> changed;  // By storage.
    for (const ValueId input : segment.inputs) {
      const ValueId storage = program_.StorageOf(input);
      if (last_write_[storage] >= first) changed[storage].inputs.push_back(input);
    }
    for (const ValueId output : segment.outputs) {
      const ValueId storage = program_.StorageOf(output);
      if (last_write_[storage] >= first) changed[storage].outputs.push_back(output);
    }
    for (auto& [storage, crossing] : changed) {
      if (Isolate(storage, crossing, written.contains(storage), segment)) continue;
      return Invalid(Printable(program_.graph().nodes[last_write_[storage]].Describe()),
                     " changes a tensor in place of which several views cross the edge of the "
                     "block ",
                     Printable(placement_.CallsOf(program_)[first]->path),
                     "; clone that tensor first, or choose other blocks");
    }
    return absl::OkStatus();
  }

 private:
  // The views of one storage that go into and come out of a block.
  struct Crossing {
    std::vector<ValueId> inputs, outputs;
  };

  std::vector<ValueId> ValuesOf(int operation) const {
    std::vector<ValueId> values = program_.operations()[operation].reads();
    for (const auto& result : program_.operations()[operation].results()) {
      if (!result.in_place) values.push_back(result.value);
    }
    return values;
  }

  bool IsHeld(ValueId value) const {
    const Stored* stored = program_.StoredAs(value);
    const Placement::Home* home = stored != nullptr ? placement_.Find(*stored) : nullptr;
    return home != nullptr && home->block != nullptr;
  }

  // Returns false if clones would change what the program computes.
  bool Isolate(ValueId storage, Crossing& crossing, bool written_inside, Segment& segment) const {
    const int first = segment.steps.front().operation, last = segment.steps.back().operation;
    auto& [inputs, outputs] = crossing;
    if (!written_inside && outputs.empty()) {
      segment.cloned_before.insert(inputs.begin(), inputs.end());
      return true;
    }
    if (!inputs.empty()) {
      // The clone takes the input's place from here on, which other views would not see.
      const auto left_behind = [&](ValueId view) {
        return view != inputs.front() && program_.ProducerOf(view) < first &&
               last_use_[view] > last;
      };
      if (inputs.size() > 1 || std::ranges::any_of(program_.ViewsOf(storage), left_behind)) {
        return false;
      }
      segment.cloned_inside.insert(inputs.front());
      if (last_use_[inputs.front()] > last) {
        segment.outputs.push_back(inputs.front());
        outputs.push_back(inputs.front());
      }
    }
    if (last_write_[storage] <= last) return true;
    segment.cloned_after.insert(outputs.begin(), outputs.end());
    return outputs.size() <= 1;
  }

  const Program& program_;
  const Placement& placement_;
  std::vector<int> last_use_, last_write_;
};

}  // namespace

absl::StatusOr<std::vector<Segment>> CutIntoSegments(const Program& program,
                                                     const Placement& placement,
                                                     const Selection& selection,
                                                     const std::vector<ValueId>& results) {
  const Cutter cutter(program, placement, selection, results);
  const std::vector<const ModuleCall*>& calls = placement.CallsOf(program);
  std::vector<Segment> segments;
  for (int i = 0; i < std::ssize(selection); ++i) {
    if (!selection[i]) continue;
    if (segments.empty() || !IsSameCall(calls[segments.back().steps.back().operation], calls[i])) {
      segments.push_back({.block = calls[i] != nullptr ? &placement.BlockOf(*calls[i]) : nullptr});
    }
    segments.back().steps.push_back(cutter.StepOf(i));
  }
  for (Segment& segment : segments) {
    if (segment.block != nullptr) VT_RETURN_IF_ERROR(cutter.Enclose(segment));
  }
  return segments;
}

}  // namespace vtrain::program
