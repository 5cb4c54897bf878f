#include "worker/parallel/sharder.h"

#include <map>
#include <memory>
#include <ranges>

#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/autograd.h>

namespace vtrain::parallel {
namespace {

void Gather(Unit& needed, Unit* soon) {
  needed.StartGather();
  if (soon != nullptr) soon->StartGather();
  needed.FinishGather();
}

}  // namespace

ShardedModule& Sharder::Place(nn::Module& module) {
  ShardedModule& placed = modules_.emplace_back(module, mesh_, device_);
  std::deque<Unit>& units = placed.units();
  std::map<const nn::Block*, Stop> stops;
  for (size_t i = 1; i < units.size(); ++i) {
    for (const Unit::Slot& slot : units[i].slots()) {
      stops[slot.named.block] = {&units[i], i + 1 < units.size() ? &units[i + 1] : nullptr,
                                 i > 1 ? &units[i - 1] : nullptr};
    }
  }
  for (const auto& [name, block] : module.Blocks()) {
    if (!stops.contains(block)) continue;
    block->Wrap([this, stop = stops[block]](const auto& inner, const nn::Tensors& inputs) {
      return RunBlock(stop, inner, inputs);
    });
  }
  return placed;
}

void Sharder::Begin() {
  // Autograd would otherwise run a GPU's backward, and so its collectives, on its own thread.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  for (ShardedModule& module : modules_) {
    for (Unit& unit : module.units()) {
      if (unit.resident() && unit.share_size() > 0) unit.StartGather();
    }
    module.units().front().FinishGather();
  }
}

void Sharder::End() {
  FinishReductions();
  for (ShardedModule& module : modules_) {
    for (Unit& unit : module.units()) {
      unit.FinishReplicaSum();
      unit.Release();
    }
  }
}

nn::Tensors Sharder::RunBlock(const Stop& stop, const nn::Block::Function& inner,
                              const nn::Tensors& inputs) {
  Gather(*stop.unit, stop.next);
  nn::Tensors outputs = inner(inputs);
  stop.unit->Release();
  const auto entered = std::make_shared<bool>(false);
  bool differentiable = false;
  for (const at::Tensor& output : outputs) {
    if (!output.requires_grad()) continue;
    differentiable = true;
    output.register_hook([this, stop, entered](const at::Tensor& /*gradient*/) {
      if (!std::exchange(*entered, true)) EnterBackward(stop);
    });
  }
  if (differentiable) ++stop.unit->open_runs;
  return outputs;
}

// On one thread, autograd undoes operations strictly in reverse order. So when it reaches a block,
// it has finished the one that it reached before, whichever of that one's parameters were used.
void Sharder::EnterBackward(const Stop& stop) {
  LeaveBackward();
  in_backward_ = stop.unit;
  Gather(*stop.unit, stop.previous);
  SendCompleteUnits();
}

void Sharder::LeaveBackward() {
  if (Unit* unit = std::exchange(in_backward_, nullptr)) {
    --unit->open_runs;
    unit->Release();
  }
}

void Sharder::Backward(const at::Tensor& loss, const std::vector<Target>& targets) {
  FinishReductions();
  std::vector<at::Tensor> inputs;
  std::vector<std::pair<Unit*, bool>> roots;
  for (const auto& [module, last] : targets) {
    for (Unit& unit : module->units() | std::views::reverse) {
      for (const Unit::Slot& slot : unit.slots()) {
        if (!slot.named.parameter->frozen) inputs.push_back(slot.named.parameter->value);
      }
      if (!unit.trained() || !(last || mesh_.options.shard_gradients)) continue;
      if (&unit == &module->units().front()) {
        roots.emplace_back(&unit, last);
      } else {
        unsent_.emplace_back(&unit, last);
      }
    }
  }
  if (loss.requires_grad() && !inputs.empty()) {
    torch::autograd::backward({loss}, {}, /*retain_graph=*/false, /*create_graph=*/false, inputs);
  }
  LeaveBackward();
  for (ShardedModule& module : modules_) {
    for (Unit& unit : module.units()) unit.open_runs = 0;
  }
  unsent_.insert(unsent_.end(), roots.begin(), roots.end());
  SendCompleteUnits();
}

void Sharder::SendCompleteUnits() {
  for (; !unsent_.empty() && unsent_.front().first->open_runs == 0; unsent_.pop_front()) {
    // Each holds a whole gradient until it is waited for.
    if (mesh_.options.shard_gradients) FinishReductions();
    const auto [unit, last] = unsent_.front();
    unit->StartReduce(last);
    in_flight_.push_back(unit);
  }
}

void Sharder::FinishReductions() {
  for (; !in_flight_.empty(); in_flight_.pop_front()) in_flight_.front()->FinishReduce();
}

}  // namespace vtrain::parallel
