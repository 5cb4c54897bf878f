// Single fields of a job spec, by reflection, as a spec file writes them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>
#include <google/protobuf/message.h>

#include "vtrain/v1/rule.pb.h"

namespace vtrain::spec {

using Field = google::protobuf::FieldDescriptor;
using Message = google::protobuf::Message;

const v1::Rule& RuleOf(const Field& field);
std::vector<const Field*> FieldsOf(const google::protobuf::Descriptor& type);

// A free-form map, such as a model's config.
bool IsStruct(const Field& field);
// A message with fields of its own.
bool IsSection(const Field& field);

// "a" and "b" give "a.b"; "" and "b" give "b".
std::string JoinKey(std::string_view parent, std::string_view name);
// "a" and 0 give "a[0]".
std::string IndexKey(std::string_view list, int index);

// The values of an enum as specs write them: `cosine` for SCHEDULE_COSINE.
std::vector<std::string> Choices(const google::protobuf::EnumDescriptor& type);

// Sets a singular field that is not a message.
absl::Status SetFromText(Message& message, const Field& field, std::string_view text);
std::string GetAsText(const Message& message, const Field& field);
// Whether such a field of a resolved section has the value that it gets when it is left out.
bool IsDefault(const Message& section, std::string_view name);

// A resolved spec states every default, so a default cannot count as the user's choice.
bool IsChosen(const Message& section, std::string_view name);
// Refuses the first of `names` that is chosen. `key` is where the spec has the section.
absl::Status Forbid(const Message& section, std::string_view key,
                    std::initializer_list<std::string_view> names, std::string_view why);

}  // namespace vtrain::spec
