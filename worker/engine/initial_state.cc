#include "worker/engine/initial_state.h"

#include <algorithm>
#include <set>
#include <utility>

#include <absl/strings/str_split.h>

#include "common/spec_fields.h"
#include "common/spec_loader.h"
#include "common/status.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/engine/export.h"

namespace vtrain::engine {
namespace {

using checkpoint::Snapshot;

bool Lists(const google::protobuf::RepeatedPtrField<std::string>& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

absl::StatusOr<NamedTensors> Renamed(const NamedTensors& tensors, const v1::InitFrom& source) {
  NamedTensors renamed;
  std::set<const v1::Rename*> used;
  for (const auto& [name, tensor] : tensors) {
    std::string new_name = name;
    const auto rule = std::ranges::find_if(source.rename(), [&](const v1::Rename& rename) {
      return new_name.starts_with(rename.prefix());
    });
    if (rule != source.rename().end()) {
      used.insert(&*rule);
      if (rule->drop()) continue;
      new_name.replace(0, rule->prefix().size(), rule->to());
    }
    if (!renamed.emplace(new_name, tensor).second) return Invalid("two tensors become ", new_name);
  }
  for (const v1::Rename& rule : source.rename()) {
    if (!used.contains(&rule)) return Invalid("no tensor's name starts with '", rule.prefix(), "'");
    if (rule.drop() && !rule.to().empty()) return Invalid("a rename has both 'to' and 'drop'");
  }
  return renamed;
}

absl::StatusOr<NamedTensors> ReadSource(const v1::InitFrom& source, const Part& part) {
  VT_ASSIGN_OR_RETURN(const Snapshot snapshot, checkpoint::Load(source.checkpoint()));
  const std::string& name = source.source_part().empty() ? part.name : source.source_part();
  if (!snapshot.parts.contains(name)) return Invalid("the checkpoint has no part named ", name);
  VT_ASSIGN_OR_RETURN(const NamedTensors stored,
                      snapshot.parts.at(name).Assemble(KindOf(source.weights())));
  VT_ASSIGN_OR_RETURN(NamedTensors tensors, Renamed(stored, source));
  const auto& may_lack = source.allow_missing();
  VT_RETURN_IF_ERROR(
      checkpoint::CheckMatch(tensors, part.Shapes(), {may_lack.begin(), may_lack.end()}));
  return tensors;
}

// Lays each `init_from` over `weights`.
absl::Status ReadInitFrom(const v1::JobSpec& spec, Recipe& recipe, PartWeights& weights) {
  const std::vector<Part> parts = recipe.Parts();
  const v1::ResumeFrom& resume = spec.resume_from();
  for (int i = 0; i < spec.init_from_size(); ++i) {
    const v1::InitFrom& source = spec.init_from(i);
    const std::string key = spec::IndexKey("init_from", i);
    const auto part = source.part().empty() ? parts.begin()
                                            : std::ranges::find(parts, source.part(), &Part::name);
    if (!resume.checkpoint().empty() && !Lists(resume.fresh_parts(), part->name)) {
      return Invalid(key, ": has no effect unless resume_from.fresh_parts lists ", part->name);
    }
    VT_ASSIGN_OR_RETURN(const NamedTensors tensors, About(key, ReadSource(source, *part)));
    for (const auto& [name, tensor] : tensors) weights[part->name][name] = tensor;
  }
  return absl::OkStatus();
}

// What another run's spec says of the part's optimiser.
const v1::Optimizer& OptimizerIn(const v1::JobSpec& spec, const Part& part) {
  const google::protobuf::Message* section = &spec;
  for (const std::string_view name : absl::StrSplit(part.optimizer_key, '.')) {
    section = &section->GetReflection()->GetMessage(
        *section, section->GetDescriptor()->FindFieldByName(name));
  }
  return google::protobuf::DownCastMessage<v1::Optimizer>(*section);
}

// Without the fresh parts, and without the optimisers that start anew.
absl::StatusOr<Snapshot> ReadResumeFrom(const v1::JobSpec& spec, Recipe& recipe) {
  const v1::ResumeFrom& resume = spec.resume_from();
  if (resume.checkpoint().empty()) return Snapshot();
  VT_ASSIGN_OR_RETURN(Snapshot snapshot, checkpoint::Load(resume.checkpoint()));
  VT_ASSIGN_OR_RETURN(const spec::LoadedSpec source,
                      spec::Load(resume.checkpoint() + "/spec.yaml"));
  if (spec.train().has_steps() && spec.train().steps() <= snapshot.step) {
    return Invalid("it is at step ", snapshot.step, ", so train.steps must be above that");
  }
  for (const Part& part : recipe.Parts()) {
    if (Lists(resume.fresh_parts(), part.name)) {
      snapshot.parts.erase(part.name);
      continue;
    }
    if (!snapshot.parts.contains(part.name) || snapshot.parts[part.name].shapes != part.Shapes()) {
      return Invalid("it does not hold this job's ", part.name,
                     "; list that in fresh_parts, or use init_from");
    }
    if (Lists(resume.fresh_optimizers(), part.name)) {
      snapshot.parts[part.name].updates = 0;
      snapshot.parts[part.name].first_step = snapshot.step;
    } else if (!std::ranges::equal(OptimizerIn(source.spec, part).freeze(),
                                   part.optimizer.freeze())) {
      // A thawed parameter would have empty moments and no bias correction, and so take huge steps.
      return Invalid("its ", part.optimizer_key, ".freeze differs; list ", part.name,
                     " in fresh_optimizers");
    }
  }
  return snapshot;
}

}  // namespace

absl::StatusOr<v1::JobSpec> PinSources(v1::JobSpec spec) {
  const auto pin = [](const std::string& key, auto& source) -> absl::Status {
    VT_ASSIGN_OR_RETURN(const auto folder, About(key, checkpoint::Locate(source.checkpoint())));
    source.set_checkpoint(folder);
    return absl::OkStatus();
  };
  for (int i = 0; i < spec.init_from_size(); ++i) {
    VT_RETURN_IF_ERROR(pin(spec::IndexKey("init_from", i), *spec.mutable_init_from(i)));
  }
  if (!spec.resume_from().checkpoint().empty()) {
    VT_RETURN_IF_ERROR(pin("resume_from.checkpoint", *spec.mutable_resume_from()));
  }
  return spec;
}

absl::Status CheckSources(const v1::JobSpec& spec, Recipe& recipe) {
  VT_ASSIGN_OR_RETURN(const v1::JobSpec pinned, PinSources(spec));
  PartWeights unused;
  VT_RETURN_IF_ERROR(ReadInitFrom(pinned, recipe, unused));
  return About("resume_from.checkpoint", ReadResumeFrom(pinned, recipe).status());
}

absl::StatusOr<Snapshot> LoadInitialState(const v1::JobSpec& spec, Recipe& recipe, Stepper& stepper,
                                          const Recipe::Cancelled& cancelled) {
  VT_ASSIGN_OR_RETURN(PartWeights weights, recipe.InitialWeights(cancelled));
  VT_RETURN_IF_ERROR(ReadInitFrom(spec, recipe, weights));
  VT_ASSIGN_OR_RETURN(Snapshot start,
                      About("resume_from.checkpoint", ReadResumeFrom(spec, recipe)));
  stepper.Initialize(weights, start.step);
  VT_RETURN_IF_ERROR(About("resume_from.checkpoint", stepper.Restore(start)));
  start.parts.clear();
  return start;
}

}  // namespace vtrain::engine
