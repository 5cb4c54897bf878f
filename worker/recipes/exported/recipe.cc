#include "worker/recipes/exported/recipe.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "common/status.h"
#include "common/text.h"
#include "worker/recipes/exported/phases.h"
#include "worker/recipes/exported/programs.h"
#include "worker/recipes/exported/validation.h"

namespace vtrain::recipes::exported {
namespace {

using program::Stored;

int64_t ClipsIn(const data::Batch& batch) { return batch.begin()->second.size(0); }

class ExportedRecipe final : public engine::Recipe {
 public:
  ExportedRecipe(const v1::JobSpec& spec, Programs programs)
      : programs_(std::move(programs)),
        program_(*programs_.training.program),
        parts_(PartsOf(spec)),
        placement_(Loaded(),
                   {.blocks = {spec.exported().blocks().begin(), spec.exported().blocks().end()},
                    .parts = static_cast<int>(parts_.size()),
                    .part_of = [this](const Stored& s) { return PartOf(parts_, s); },
                    .trained = true}),
        type_(engine::ComputeType(spec.train().precision())),
        reused_(parts_.size()) {}

  absl::Status Plan(const v1::JobSpec& spec) {
    VT_RETURN_IF_ERROR(CheckParts(parts_, program_.graph()));
    VT_RETURN_IF_ERROR(CheckBlocks(spec.exported(), program_.graph()));
    for (const Stored& stored : program_.graph().stored) {
      if (placement_.Find(stored) && at::isComplexType(program::ScalarTypeOf(stored.type))) {
        return Invalid("exported.program: ", Printable(stored.name()),
                       " is complex, which checkpoints cannot hold; store it with view_as_real");
      }
    }
    VT_ASSIGN_OR_RETURN(phases_, PlanPhases(program_, placement_, parts_));
    if (!programs_.evaluation.program) return absl::OkStatus();
    VT_ASSIGN_OR_RETURN(validation_,
                        Validation::Create(spec, *programs_.evaluation.program, placement_));
    return absl::OkStatus();
  }

  std::vector<engine::Part> Parts() override {
    std::vector<engine::Part> parts;
    for (int i = 0; i < std::ssize(parts_); ++i) {
      const v1::ExportedPart& options = parts_[i].options;
      parts.push_back(
          {.name = options.name(),
           .module = &placement_.module(i),
           .optimizer = options.optimizer(),
           .optimizer_key = parts_[i].optimizer_key,
           .updates_until = [start = options.start_step()](
                                int64_t step) { return std::max<int64_t>(0, step - start + 1); },
           .read_fixed = [this, i](const Cancelled&) { return Read(i, /*fixed=*/true); },
           .buffers = &placement_.buffers(i)});
    }
    return parts;
  }

  engine::Inputs Needs() override { return programs_.needs; }

  absl::Status CheckWeights() override {
    return programs_.encoders ? programs_.encoders->CheckWeights() : absl::OkStatus();
  }

  absl::StatusOr<engine::PartWeights> InitialWeights(const Cancelled& /*cancelled*/) override {
    engine::PartWeights weights;
    for (int i = 0; i < std::ssize(parts_); ++i) {
      VT_ASSIGN_OR_RETURN(weights[parts_[i].options.name()], Read(i, /*fixed=*/false));
    }
    return weights;
  }

  std::vector<engine::Phase> Phases(int64_t step) const override {
    std::vector<engine::Phase> phases;
    for (size_t i = 0; i < parts_.size(); ++i) {
      if (step < parts_[i].options.start_step()) continue;
      const auto metrics = std::views::keys(phases_[i].metrics);
      const std::string& name = parts_[i].options.name();
      phases.push_back({name, name, {metrics.begin(), metrics.end()}});
    }
    return phases;
  }

  std::map<std::string, int64_t> Counts(const data::Batch& cpu_batch) const override {
    return {{"clips", ClipsIn(cpu_batch)}};
  }

  engine::Loss ComputeLoss(const engine::LossInputs& inputs) override {
    const auto trained = [&](const PartSpec& p) { return p.options.name() == inputs.phase.name; };
    const size_t part = std::ranges::find_if(parts_, trained) - parts_.begin();
    const PartPhase& phase = phases_[part];
    const at::Tensor share = ClipsIn(inputs.batch) / inputs.totals.at("clips").to(at::kFloat);
    program::Frame given = programs_.training.inputs->Bind(inputs.batch, inputs.step, inputs.key);
    given.merge(std::exchange(reused_[part], {}));
    const program::Frame results =
        phase.runner->Run(std::move(given), {share.device(), type_, inputs.key.With("program")});
    if (part == 0) KeepForLaterPhases(results, inputs.step);

    engine::Loss loss{results.at(phase.loss).toTensor().to(at::kFloat).reshape({}) * share};
    for (const auto& [name, scalar] : phase.metrics) {
      loss.metrics[name] = ValueOf(scalar, results, share.device()).detach() * share;
    }
    for (const Stored* stored : phase.buffers) {
      loss.buffers[stored->name()] = {placement_.Find(*stored)->buffer,
                                      results.at(stored->value).toTensor()};
    }
    return loss;
  }

  std::vector<engine::Score> Scores() const override {
    return validation_ ? validation_->scores() : std::vector<engine::Score>();
  }

  void PrepareEvaluation(int64_t step) override { evaluated_step_ = step; }

  engine::Evaluation Evaluate(const data::Batch& batch, RandomKey key) override {
    return validation_->Run(programs_.evaluation.inputs->Bind(batch, evaluated_step_, std::nullopt),
                            {batch.begin()->second.device(), type_, key});
  }

  // The module's state_dict, in which a tied tensor stands under each of its names.
  absl::Status Export(FileSystem& files, const std::filesystem::path& folder,
                      const engine::ExportInputs& inputs) override {
    engine::NamedTensors untrained, all;
    if (std::ranges::any_of(program_.graph().stored, IsFixed)) {
      VT_ASSIGN_OR_RETURN(untrained, About("exported.program", program_.ReadWeights()));
    }
    for (const Stored& stored : program_.graph().stored) {
      if (stored.kind == Stored::Kind::kConstant) continue;
      const engine::NamedTensors& source =
          IsFixed(stored) ? untrained
                          : inputs.weights.at(parts_[PartOf(parts_, stored)].options.name());
      const auto found = source.find(stored.name());
      if (found == source.end() || found->second.sizes() != stored.sizes) {
        return Invalid("exported.program: the checkpoint has no such tensor as its ",
                       Printable(stored.name()));
      }
      for (const std::string& name : stored.names) all[name] = found->second;
    }
    VT_ASSIGN_OR_RETURN(const auto file,
                        files.Open(folder / "model.safetensors", FileSystem::Mode::kReplace));
    return checkpoint::WriteSafetensors(all, *file);
  }

 private:
  static bool IsFixed(const Stored& stored) { return IsWeight(stored) && !stored.requires_grad; }

  std::vector<const program::Program*> Loaded() const {
    if (!programs_.evaluation.program) return {&program_};
    return {&program_, programs_.evaluation.program.get()};
  }

  absl::StatusOr<engine::NamedTensors> Read(int part, bool fixed) const {
    VT_ASSIGN_OR_RETURN(const auto all, About("exported.program", program_.ReadWeights()));
    engine::NamedTensors own;
    for (const Stored& stored : program_.graph().stored) {
      const program::Placement::Home* home = placement_.Find(stored);
      if (home == nullptr || home->part != part || IsFixed(stored) != fixed) continue;
      own[stored.name()] = all.at(stored.name());
    }
    return own;
  }

  void KeepForLaterPhases(const program::Frame& results, int64_t step) {
    for (size_t i = 1; i < parts_.size(); ++i) {
      if (step < parts_[i].options.start_step()) continue;
      for (const program::ValueId value : phases_[i].reused) {
        const c10::IValue& held = results.at(value);
        const bool has_history = held.isTensor() && held.toTensor().requires_grad();
        reused_[i][value] = has_history ? held.toTensor().detach() : held;
      }
    }
  }

  Programs programs_;
  const program::Program& program_;
  std::vector<PartSpec> parts_;
  program::Placement placement_;
  at::ScalarType type_;
  std::vector<PartPhase> phases_;
  std::vector<program::Frame> reused_;  // By part, within one micro-batch.
  std::optional<Validation> validation_;
  int64_t evaluated_step_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed) {
  VT_ASSIGN_OR_RETURN(Programs programs, Programs::Load(spec, resumed));
  auto recipe = std::make_unique<ExportedRecipe>(spec, std::move(programs));
  VT_RETURN_IF_ERROR(recipe->Plan(spec));
  return recipe;
}

}  // namespace vtrain::recipes::exported
