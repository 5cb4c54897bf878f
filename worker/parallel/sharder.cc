#include "worker/parallel/sharder.h"

#include <map>
#include <memory>
#include <ranges>

#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/autograd.h>

#include "common/progress.h"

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
    const Stop stop{&units[i], i + 1 < units.size() ? &units[i + 1] : nullptr,
                    i > 1 ? &units[i - 1] : nullptr};
    for (const auto& slot : units[i].learned().slots()) stops[slot.named.block] = stop;
    for (const auto& slot : units[i].fixed().slots()) stops[slot.named.block] = stop;
  }
  Route& route = routes_[&module];
  for (const auto& [name, block] : module.Blocks()) {
    if (!stops.contains(block)) continue;
    const Stop stop = route.stops.emplace_back(stops[block]);
    block->Wrap([this, stop, &route](const auto& inner, const nn::Tensors& inputs) {
      nn::Tensors outputs = RunBlock(stop, inner, inputs);
      ++route.runs;
      return outputs;
    });
  }
  return placed;
}

void Sharder::Begin() {
  // Autograd would otherwise run a GPU's backward, and so its collectives, on its own thread.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  for (auto& [module, route] : routes_) route.runs = 0;
  for (ShardedModule& module : modules_) {
    for (Unit& unit : module.units()) {
      if (unit.resident()) unit.StartGather();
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

// A block that threw is still gathered, as is the next, so its turn here only releases it.
void Sharder::CompletePasses(const nn::Module& module, int64_t passes) {
  if (!mesh_.options.shard_parameters) return;
  auto& [stops, runs] = routes_.at(&module);
  for (; runs < passes * std::ssize(stops); ++runs) {
    const Stop& stop = stops[runs % std::ssize(stops)];
    Gather(*stop.unit, stop.next);
    stop.unit->Release();
    progress::Tick();
  }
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

void Sharder::Backward(const at::Tensor& loss, ShardedModule& trained, bool last_pass_of_step) {
  FinishReductions();
  const bool sends = last_pass_of_step || mesh_.options.shard_gradients;
  Unit& root = trained.units().front();
  std::vector<at::Tensor> inputs;
  for (Unit& unit : trained.units() | std::views::reverse) {
    for (const auto& slot : unit.learned().slots()) {
      if (!slot.named.parameter->frozen) inputs.push_back(slot.named.parameter->value);
    }
    if (sends && unit.trained() && &unit != &root) unsent_.emplace_back(&unit, last_pass_of_step);
  }
  if (loss.requires_grad() && !inputs.empty()) {
    torch::autograd::backward({loss}, {}, /*retain_graph=*/false, /*create_graph=*/false, inputs);
  }
  LeaveBackward();
  for (ShardedModule& module : modules_) {
    for (Unit& unit : module.units()) unit.open_runs = 0;
  }
  if (sends && root.trained()) unsent_.emplace_back(&root, last_pass_of_step);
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
