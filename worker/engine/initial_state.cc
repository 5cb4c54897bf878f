#include "worker/engine/initial_state.h"

#include <algorithm>
#include <set>
#include <utility>

#include <absl/strings/numbers.h>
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

// What one `init_from` gives a part. Nothing is read until each rank takes its slices.
struct Overlay {
  std::string key, part, kind;
  Snapshot::Part saved;
  std::map<std::string, std::string> stored_names;  // By the part's own.
};

absl::StatusOr<std::map<std::string, std::string>> Renamed(const checkpoint::NamedShapes& stored,
                                                           const v1::InitFrom& source) {
  std::map<std::string, std::string> renamed;
  std::set<const v1::Rename*> used;
  for (const auto& [name, shape] : stored) {
    std::string new_name = name;
    const auto rule = std::ranges::find_if(source.rename(), [&](const v1::Rename& rename) {
      return new_name.starts_with(rename.prefix());
    });
    if (rule != source.rename().end()) {
      used.insert(&*rule);
      if (rule->drop()) continue;
      new_name.replace(0, rule->prefix().size(), rule->to());
    }
    if (!renamed.emplace(new_name, name).second) return Invalid("two tensors become ", new_name);
  }
  for (const v1::Rename& rule : source.rename()) {
    if (!used.contains(&rule)) return Invalid("no tensor's name starts with '", rule.prefix(), "'");
    if (rule.drop() && !rule.to().empty()) return Invalid("a rename has both 'to' and 'drop'");
  }
  return renamed;
}

absl::StatusOr<Overlay> ReadSource(const v1::InitFrom& source, const Part& part) {
  VT_ASSIGN_OR_RETURN(const Snapshot snapshot, checkpoint::Load(source.checkpoint()));
  const std::string& name = source.source_part().empty() ? part.name : source.source_part();
  if (!snapshot.parts.contains(name)) return Invalid("the checkpoint has no part named ", name);
  if (part.check_source) {
    VT_ASSIGN_OR_RETURN(const spec::LoadedSpec other,
                        spec::Load(source.checkpoint() + "/spec.yaml"));
    VT_RETURN_IF_ERROR(part.check_source(other.spec));
  }
  Overlay overlay{
      .part = part.name, .kind = KindOf(source.weights()), .saved = snapshot.parts.at(name)};
  VT_RETURN_IF_ERROR(overlay.saved.CheckKind(overlay.kind));
  VT_ASSIGN_OR_RETURN(overlay.stored_names, Renamed(overlay.saved.shapes, source));
  NamedTensors tensors;
  for (const auto& [own, stored] : overlay.stored_names) tensors[own] = overlay.saved.Like(stored);
  const auto& may_lack = source.allow_missing();
  VT_RETURN_IF_ERROR(
      checkpoint::CheckMatch(tensors, part.Shapes(), {may_lack.begin(), may_lack.end()}));
  return overlay;
}

absl::StatusOr<std::vector<Overlay>> ReadInitFrom(const v1::JobSpec& spec, Recipe& recipe) {
  std::vector<Overlay> overlays;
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
    VT_ASSIGN_OR_RETURN(overlays.emplace_back(), About(key, ReadSource(source, *part)));
    overlays.back().key = key;
  }
  return overlays;
}

// What another run's spec says of the part's optimiser.
const v1::Optimizer& OptimizerIn(const v1::JobSpec& spec, const Part& part) {
  const google::protobuf::Message* section = &spec;
  for (const std::string_view name : absl::StrSplit(part.optimizer_key, '.')) {
    const std::vector<std::string_view> pieces = absl::StrSplit(name, absl::ByAnyChar("[]"));
    const auto* field = section->GetDescriptor()->FindFieldByName(pieces.front());
    const auto& reflection = *section->GetReflection();
    int index = 0;
    if (!field->is_repeated()) {
      section = &reflection.GetMessage(*section, field);
    } else if (absl::SimpleAtoi(pieces[1], &index) &&
               index < reflection.FieldSize(*section, field)) {
      section = &reflection.GetRepeatedMessage(*section, field, index);
    } else {
      return v1::Optimizer::default_instance();
    }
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
    if (part.check_source) VT_RETURN_IF_ERROR(part.check_source(source.spec));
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
  VT_RETURN_IF_ERROR(ReadInitFrom(pinned, recipe).status());
  return About("resume_from.checkpoint", ReadResumeFrom(pinned, recipe).status());
}

absl::StatusOr<Snapshot> LoadInitialState(const v1::JobSpec& spec, Recipe& recipe, Stepper& stepper,
                                          const Recipe::Cancelled& cancelled) {
  VT_ASSIGN_OR_RETURN(const PartWeights weights, recipe.InitialWeights(cancelled));
  VT_ASSIGN_OR_RETURN(const std::vector<Overlay> overlays, ReadInitFrom(spec, recipe));
  VT_ASSIGN_OR_RETURN(Snapshot start,
                      About("resume_from.checkpoint", ReadResumeFrom(spec, recipe)));
  stepper.Initialize(weights, start.step);
  for (const Overlay& overlay : overlays) {
    PartState& part = *std::ranges::find(stepper.parts(), overlay.part, &PartState::name);
    VT_RETURN_IF_ERROR(
        About(overlay.key, part.Overwrite(overlay.saved, overlay.kind, overlay.stored_names)));
  }
  VT_RETURN_IF_ERROR(About("resume_from.checkpoint", stepper.Restore(start)));
  start.parts.clear();
  return start;
}

}  // namespace vtrain::engine
