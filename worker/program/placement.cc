#include "worker/program/placement.h"

#include <algorithm>
#include <limits>

#include "common/pattern.h"
#include "worker/program/program_block.h"

namespace vtrain::program {
namespace {

std::vector<const ModuleCall*> FindCalls(const Program& program,
                                         const std::vector<std::string>& patterns) {
  const Graph& graph = program.graph();
  std::vector<const ModuleCall*> calls;
  for (const Operation& operation : program.operations()) {
    const std::vector<ModuleCall>& modules = graph.nodes[calls.size()].modules;
    const auto outermost = std::ranges::find_if(
        modules, [&](const ModuleCall& call) { return MatchesAny(patterns, call.path); });
    const ModuleCall* call = outermost == modules.end() ? nullptr : &*outermost;
    // The export moves arithmetic on sizes about, which must not cut a block in two.
    const bool on_numbers = std::ranges::none_of(operation.results(), [&](const auto& result) {
      return graph.values[result.value].is_tensor;
    });
    if (on_numbers && operation.writes().empty() && !calls.empty()) call = calls.back();
    calls.push_back(call);
  }
  return calls;
}

// In the order of their first use, which lets gradients travel while backward still runs.
std::vector<const Stored*> InOrderOfUse(const Program& program) {
  std::vector<size_t> first_use(program.graph().values.size(), std::numeric_limits<size_t>::max());
  for (size_t i = 0; i < program.operations().size(); ++i) {
    for (const ValueId read : program.operations()[i].reads()) {
      first_use[read] = std::min(first_use[read], i);
    }
  }
  std::vector<const Stored*> all;
  for (const Stored& stored : program.graph().stored) all.push_back(&stored);
  std::ranges::stable_sort(all, {}, [&](const Stored* stored) { return first_use[stored->value]; });
  return all;
}

}  // namespace

bool IsSameCall(const ModuleCall* a, const ModuleCall* b) {
  return a == nullptr || b == nullptr ? a == b : a->key == b->key && a->path == b->path;
}

// By a parameter's names, the block in which alone it is used, or "". A block cannot hold one that
// is tied to another module's, or of which it hands out a view.
std::map<std::string, std::string> Placement::FindOwners(
    const std::vector<const Program*>& programs) const {
  std::map<std::string, std::string> owners;
  for (const Program* program : programs) {
    const std::vector<const ModuleCall*>& calls = CallsOf(*program);
    const auto note = [&](ValueId value, const ModuleCall* call) {
      const Stored* stored = program->StoredAs(program->StorageOf(value));
      if (stored == nullptr) return;
      const int producer = program->ProducerOf(value);
      const bool inside =
          call != nullptr && (producer == kNoOperation || IsSameCall(calls[producer], call));
      for (const std::string& name : stored->names) {
        std::string& owner = owners.emplace(name, inside ? call->path : "").first->second;
        if (!inside || owner != call->path) owner.clear();
      }
    };
    for (size_t i = 0; i < calls.size(); ++i) {
      for (const ValueId read : program->operations()[i].reads()) note(read, calls[i]);
    }
    for (const auto& [name, output] : program->graph().outputs) {
      if (output.kind == Argument::Kind::kValue) note(output.value(), nullptr);
    }
  }
  return owners;
}

nn::Block& Placement::AddBlock(const std::string& path, int part) {
  if (part_of_block_.emplace(path, part).second) {
    blocks_[path] = &modules_[part].Add<ProgramBlock>(path);
  }
  return *blocks_.at(path);
}

Placement::Placement(const std::vector<const Program*>& programs, const Options& options)
    : modules_(options.parts), buffers_(options.parts) {
  for (const Program* program : programs) calls_[program] = FindCalls(*program, options.blocks);
  std::map<std::string, std::string> owners = FindOwners(programs);
  const Program& first = *programs.front();
  for (const Stored* stored : InOrderOfUse(first)) {
    const std::string& name = stored->name();
    Home home{.part = options.part_of(*stored)};
    if (IsWeight(*stored)) {
      const nn::Parameter parameter{.shape = stored->sizes, .fixed = !stored->requires_grad};
      const std::string& owner = owners[name];
      nn::Block* block =
          !owner.empty() && name.starts_with(owner + ".") ? &AddBlock(owner, home.part) : nullptr;
      if (block != nullptr && part_of_block_.at(owner) == home.part) {
        home.block = block;
        home.parameter = &block->AddParameter(name.substr(owner.size() + 1), parameter);
      } else {
        home.parameter = &modules_[home.part].AddParameter(name, parameter);
      }
    } else if (options.trained &&
               (stored->kind != Stored::Kind::kConstant || first.IsWritten(stored->value))) {
      home.buffer = &(buffers_[home.part][name] = {stored->sizes, ScalarTypeOf(stored->type)});
    } else {
      continue;
    }
    for (const std::string& one : stored->names) homes_[one] = home;
  }
  for (const auto& [program, calls] : calls_) {
    for (const ModuleCall* call : calls) {
      if (call != nullptr) AddBlock(call->path, 0);
    }
  }
}

const Placement::Home* Placement::Find(const Stored& stored) const {
  const auto found = homes_.find(stored.name());
  return found == homes_.end() ? nullptr : &found->second;
}

}  // namespace vtrain::program
