#include "common/spec_rules.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/message_differencer.h>

#include "common/bucket_config.h"
#include "common/spec_combinations.h"
#include "common/spec_disco.h"
#include "common/spec_fields.h"
#include "common/spec_limits.h"
#include "common/spec_show_how_to.h"
#include "common/spec_unified.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::spec {
namespace {

using google::protobuf::Struct;
using google::protobuf::util::MessageDifferencer;

absl::Status CheckBounds(const v1::Rule& rule, const std::string& text) {
  double value = 0;
  if (!absl::SimpleAtod(text, &value)) return Invalid("expected a number");
  const auto outside = [&](std::string_view relation, double bound) {
    return Invalid("must be ", relation, " ", ShortestDecimal(bound), ", not ", text);
  };
  if (rule.has_min() && value < rule.min()) return outside("at least", rule.min());
  if (rule.has_max() && value > rule.max()) return outside("at most", rule.max());
  if (rule.has_above() && value <= rule.above()) return outside("above", rule.above());
  if (rule.has_below() && value >= rule.below()) return outside("below", rule.below());
  return absl::OkStatus();
}

absl::Status ResolveScalar(Message& message, const Field& field) {
  const v1::Rule& rule = RuleOf(field);
  if (!message.GetReflection()->HasField(message, &field)) {
    return rule.has_default_value() ? SetFromText(message, field, rule.default_value())
                                    : absl::OkStatus();
  }
  // Reading the value back refuses what only a gRPC client can send: NaN, unknown enum numbers.
  const std::string text = GetAsText(message, field);
  VT_RETURN_IF_ERROR(SetFromText(message, field, text));
  if (field.cpp_type() == Field::CPPTYPE_ENUM || field.cpp_type() == Field::CPPTYPE_BOOL)
    return absl::OkStatus();
  if (field.cpp_type() != Field::CPPTYPE_STRING) return CheckBounds(rule, text);
  if (absl::StrContains(text, '\0')) return Invalid("holds a NUL character");
  const bool on_hub = rule.hub() && text.starts_with("hf://");
  if (rule.path() && !text.starts_with('/') && !on_hub) {
    return Invalid("'", text, "' is not an absolute path on a file system");
  }
  return absl::OkStatus();
}

bool IsDeeperThan(const google::protobuf::Value& value, int levels) {
  const auto deeper = [&](const auto& inner) { return IsDeeperThan(inner, levels - 1); };
  return levels < 0 || std::ranges::any_of(value.list_value().values(), deeper) ||
         std::ranges::any_of(
             value.struct_value().fields(),
             [&](const auto& entry) { return deeper(entry.second); });
}

absl::Status CheckDepth(const Message& map, const std::string& key) {
  google::protobuf::Value value;
  value.mutable_struct_value()->CopyFrom(map);
  const int levels = kMaxDepth - 1 - static_cast<int>(std::ranges::count(key, '.'));
  return IsDeeperThan(value, levels) ? Invalid(key, ": ", kTooDeep) : absl::OkStatus();
}

absl::Status ResolveSection(Message& message, const std::string& parent) {
  const auto& reflection = *message.GetReflection();
  if (!reflection.GetUnknownFields(message).empty()) {
    return Invalid(parent.empty() ? "spec" : parent, ": field number ",
                   reflection.GetUnknownFields(message).field(0).number(),
                   " is unknown to this version of vtrain");
  }
  for (const Field* field : FieldsOf(*message.GetDescriptor())) {
    const std::string key = JoinKey(parent, field->name());
    const int count = field->is_repeated() ? reflection.FieldSize(message, field)
                                           : static_cast<int>(reflection.HasField(message, field));
    if (count == 0 && RuleOf(*field).required()) return Invalid(key, ": is required");
    if (field->is_repeated()) {
      for (int i = 0; i < count && IsSection(*field); ++i) {
        VT_RETURN_IF_ERROR(ResolveSection(*reflection.MutableRepeatedMessage(&message, field, i),
                                          IndexKey(key, i)));
      }
    } else if (IsSection(*field)) {
      if (count == 0 && (field->real_containing_oneof() || RuleOf(*field).opt_in())) continue;
      VT_RETURN_IF_ERROR(ResolveSection(*reflection.MutableMessage(&message, field), key));
    } else if (IsStruct(*field)) {
      VT_RETURN_IF_ERROR(CheckDepth(reflection.GetMessage(message, field), key));
    } else {
      VT_RETURN_IF_ERROR(About(key, ResolveScalar(message, *field)));
    }
  }
  return absl::OkStatus();
}

absl::Status Changed(const std::string& key, const std::string& detail = "") {
  return Invalid(key, ": differs from the run that is in the output folder", detail,
                 "; restore it to resume, or choose another output");
}

absl::Status CompareStructs(const Struct& before, const Struct& now, const std::string& key) {
  std::set<std::string> names;
  for (const Struct* side : {&before, &now}) {
    for (const auto& entry : side->fields()) names.insert(entry.first);
  }
  for (const std::string& name : names) {
    if (!before.fields().contains(name) || !now.fields().contains(name) ||
        !MessageDifferencer::Equals(before.fields().at(name), now.fields().at(name))) {
      return Changed(JoinKey(key, name));
    }
  }
  return absl::OkStatus();
}

absl::Status CompareSections(const Message& before, const Message& now, const std::string& parent) {
  const auto& reflection = *now.GetReflection();
  for (const Field* field : FieldsOf(*now.GetDescriptor())) {
    if (RuleOf(*field).may_change() ||
        MessageDifferencer().CompareWithFields(before, now, {field}, {field})) {
      continue;
    }
    const std::string key = JoinKey(parent, field->name());
    if (field->is_repeated()) return Changed(key);
    if (RuleOf(*field).opt_in() &&
        reflection.HasField(before, field) != reflection.HasField(now, field)) {
      return Changed(key);
    }
    if (field->message_type() == nullptr) {
      return Changed(key, absl::StrCat(", which has '", GetAsText(before, *field), "'"));
    }
    const Message& old_value = reflection.GetMessage(before, field);
    const Message& new_value = reflection.GetMessage(now, field);
    VT_RETURN_IF_ERROR(IsSection(*field)
                           ? CompareSections(old_value, new_value, key)
                           : CompareStructs(google::protobuf::DownCastMessage<Struct>(old_value),
                                            google::protobuf::DownCastMessage<Struct>(new_value),
                                            key));
  }
  return absl::OkStatus();
}

void CollectPaths(const Message& message, const std::string& parent,
                  std::map<std::string, std::string>& paths) {
  const auto& reflection = *message.GetReflection();
  std::vector<const Field*> fields;
  reflection.ListFields(message, &fields);
  for (const Field* field : fields) {
    const std::string key = JoinKey(parent, field->name());
    if (RuleOf(*field).path()) paths[key] = reflection.GetString(message, field);
    if (!IsSection(*field)) continue;
    if (!field->is_repeated()) CollectPaths(reflection.GetMessage(message, field), key, paths);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i) {
      CollectPaths(reflection.GetRepeatedMessage(message, field, i), IndexKey(key, i), paths);
    }
  }
}

}  // namespace

std::map<std::string, std::string> LocalPaths(const v1::JobSpec& spec) {
  std::map<std::string, std::string> paths;
  CollectPaths(spec, "", paths);
  std::erase_if(paths, [](const auto& entry) { return !entry.second.starts_with('/'); });
  return paths;
}

absl::StatusOr<v1::JobSpec> Resolve(v1::JobSpec spec) {
  if (spec.ByteSizeLong() > kMaxBytes) return Invalid(kTooLarge);
  if (spec.name().size() > kMaxNameBytes) {
    return Invalid("name: is longer than ", kMaxNameBytes, " bytes");
  }
  // Only some programs have anything to show.
  if (spec.has_exported() && !spec.eval().has_samples()) spec.mutable_eval()->set_samples(0);
  if (spec.diffusion().has_disco()) SetDiscoDefaults(*spec.mutable_diffusion());
  if (spec.has_unified()) SetUnifiedDefaults(spec);
  if (spec.diffusion().has_show_how_to()) SetShowHowToDefaults(*spec.mutable_diffusion());
  VT_RETURN_IF_ERROR(ResolveSection(spec, ""));
  const std::filesystem::path output = spec.output();
  if (!output.has_filename()) spec.set_output(output.parent_path());
  if (spec.name().empty()) spec.set_name(std::filesystem::path(spec.output()).filename());
  const int workers = spec.resources().workers();
  if (!spec.train().has_micro_batches()) spec.mutable_train()->set_micro_batches(workers);
  VT_RETURN_IF_ERROR(CheckCombinations(spec));
  return spec;
}

absl::StatusOr<v1::Data> ResolveDataset(v1::Data data) {
  VT_RETURN_IF_ERROR(ResolveSection(data, "data"));
  return data;
}

absl::Status CheckResumable(const v1::JobSpec& before, const v1::JobSpec& now) {
  v1::JobSpec comparable = before;
  // With buckets, the clip belongs to validation, which may change.
  if (HasBuckets(before.data()) || HasBuckets(now.data())) {
    *comparable.mutable_data()->mutable_clip() = now.data().clip();
  }
  // A list may not change as a whole, but a part has keys that may.
  for (int i = 0; i < std::min(before.exported().parts_size(), now.exported().parts_size()); ++i) {
    const v1::ExportedPart& part = now.exported().parts(i);
    VT_RETURN_IF_ERROR(
        CompareSections(before.exported().parts(i), part, IndexKey("exported.parts", i)));
    *comparable.mutable_exported()->mutable_parts(i) = part;
  }
  return CompareSections(comparable, now, "");
}

}  // namespace vtrain::spec
