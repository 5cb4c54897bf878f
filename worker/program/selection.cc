#include "worker/program/selection.h"

#include <algorithm>
#include <set>
#include <utility>

namespace vtrain::program {
namespace {

// The storages that it reads or fills.
std::vector<ValueId> Touched(const Program& program, const Operation& operation) {
  std::vector<ValueId> storages;
  for (const ValueId read : operation.reads()) storages.push_back(program.StorageOf(read));
  for (const auto& result : operation.results())
    storages.push_back(program.StorageOf(result.value));
  return storages;
}

}  // namespace

Selection Needed(const Program& program, const Goal& goal) {
  Selection needed(program.operations().size());
  for (const int assertion : goal.assertions) needed[assertion] = true;
  for (const ValueId value : goal.values) {
    for (const int last : {program.ProducerOf(value), program.LastWriterOf(value)}) {
      if (last != kNoOperation) needed[last] = true;
    }
  }
  for (int i = static_cast<int>(needed.size()) - 1; i >= 0; --i) {
    if (!needed[i]) continue;
    for (const int before : program.PrerequisitesOf(i)) needed[before] = true;
  }
  return needed;
}

Selection Differentiated(const Program& program, const std::vector<ValueId>& sources) {
  const std::vector<Value>& values = program.graph().values;
  std::vector<bool> defined(values.size()), written(values.size());
  for (const ValueId source : sources) defined[source] = true;
  const auto depends = [&](ValueId read) {
    return defined[read] || written[program.StorageOf(read)];
  };
  Selection differentiated;
  for (const Operation& operation : program.operations()) {
    const bool flows =
        operation.passes_gradients() && std::ranges::any_of(operation.reads(), depends);
    differentiated.push_back(flows);
    if (!flows) continue;
    for (const auto& result : operation.results()) {
      defined[result.value] = values[result.value].is_tensor;
    }
    for (const ValueId target : operation.writes()) written[program.StorageOf(target)] = true;
  }
  return differentiated;
}

Selection Remaining(const Program& program, const Goal& goal, const Selection& differentiated,
                    const Selection& earlier) {
  const Selection needed = Needed(program, goal);
  // Storages that the earlier run does not leave as this one needs them: it has changed them since,
  // or they are parameters, which may be sharded again, or buffers and inputs, which start afresh.
  std::set<ValueId> stale;
  const auto note = [&](ValueId storage, int when) {
    if (program.ProducerOf(storage) == kNoOperation || program.LastWriterOf(storage) >= when) {
      stale.insert(storage);
    }
  };
  Selection run(needed.size());
  for (const ValueId value : goal.values)
    note(program.StorageOf(value), static_cast<int>(run.size()));
  for (bool grown = true; std::exchange(grown, false);) {
    for (int i = static_cast<int>(run.size()) - 1; i >= 0; --i) {
      if (run[i] || !needed[i]) continue;
      const Operation& operation = program.operations()[i];
      const auto is_stale = [&](ValueId value) { return stale.contains(program.StorageOf(value)); };
      run[i] = differentiated[i] || !earlier[i] ||
               std::ranges::any_of(operation.writes(), is_stale) ||
               std::ranges::any_of(operation.results(), is_stale, &Operation::Result::value);
      if (!run[i]) continue;
      grown = true;
      for (const ValueId storage : Touched(program, operation)) note(storage, i);
    }
  }
  return run;
}

std::vector<ValueId> Given(const Program& program, const Selection& selection,
                           const std::vector<ValueId>& results) {
  std::set<ValueId> given(results.begin(), results.end());
  for (size_t i = 0; i < selection.size(); ++i) {
    const std::vector<ValueId>& reads = program.operations()[i].reads();
    if (selection[i]) given.insert(reads.begin(), reads.end());
  }
  std::erase_if(given, [&](ValueId value) {
    return program.ProducerOf(value) != kNoOperation && selection[program.ProducerOf(value)];
  });
  return {given.begin(), given.end()};
}

}  // namespace vtrain::program
