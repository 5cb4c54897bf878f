#include "common/spec_fields.h"

#include <cmath>
#include <limits>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <google/protobuf/struct.pb.h>

#include "common/status.h"
#include "common/text.h"

namespace vtrain::spec {
namespace {

using google::protobuf::EnumValueDescriptor;

// The zero value, X_UNSPECIFIED, shows how long the prefix of an enum's names is.
std::string ShortName(const EnumValueDescriptor& value) {
  const size_t prefix = value.type()->value(0)->name().rfind('_') + 1;
  return absl::AsciiStrToLower(value.name().substr(prefix));
}

absl::StatusOr<const EnumValueDescriptor*> ParseChoice(const Field& field, std::string_view text) {
  const auto& type = *field.enum_type();
  for (int i = 1; i < type.value_count(); ++i) {
    const EnumValueDescriptor* value = type.value(i);
    if (absl::EqualsIgnoreCase(text, ShortName(*value)) || text == value->name()) return value;
  }
  return Invalid("'", text, "' is not one of: ", absl::StrJoin(Choices(type), ", "));
}

absl::StatusOr<double> ParseNumber(std::string_view text) {
  double number = 0;
  if (absl::SimpleAtod(text, &number) && std::isfinite(number)) return number;
  return Invalid("expected a number, not '", text, "'");
}

template <typename Integer>
absl::StatusOr<Integer> ParseWhole(std::string_view text) {
  const absl::StatusOr<double> number = ParseNumber(text);
  if (!number.ok() || *number != std::floor(*number)) {
    return Invalid("expected a whole number, not '", text, "'");
  }
  using Limits = std::numeric_limits<Integer>;
  if (*number < Limits::min()) return Invalid(text, " is too small");
  if (*number > Limits::max()) return Invalid(text, " is too large");
  return static_cast<Integer>(*number);
}

}  // namespace

const v1::Rule& RuleOf(const Field& field) { return field.options().GetExtension(v1::rule); }

std::vector<const Field*> FieldsOf(const google::protobuf::Descriptor& type) {
  std::vector<const Field*> fields(type.field_count());
  for (int i = 0; i < type.field_count(); ++i) fields[i] = type.field(i);
  return fields;
}

bool IsStruct(const Field& field) {
  // By name, since the reference page is made from descriptors of another pool.
  return field.message_type() != nullptr &&
         field.message_type()->full_name() == "google.protobuf.Struct";
}

bool IsSection(const Field& field) { return field.message_type() != nullptr && !IsStruct(field); }

std::string JoinKey(std::string_view parent, std::string_view name) {
  return absl::StrCat(parent, parent.empty() ? "" : ".", name);
}

std::string IndexKey(std::string_view list, int index) {
  return absl::StrCat(list, "[", index, "]");
}

std::vector<std::string> Choices(const google::protobuf::EnumDescriptor& type) {
  std::vector<std::string> names;
  for (int i = 1; i < type.value_count(); ++i) names.push_back(ShortName(*type.value(i)));
  return names;
}

absl::Status SetFromText(Message& message, const Field& field, std::string_view text) {
  const auto& reflection = *message.GetReflection();
  if (field.cpp_type() == Field::CPPTYPE_STRING) {
    reflection.SetString(&message, &field, std::string(text));
  } else if (field.cpp_type() == Field::CPPTYPE_ENUM) {
    VT_ASSIGN_OR_RETURN(const auto* choice, ParseChoice(field, text));
    reflection.SetEnum(&message, &field, choice);
  } else if (field.cpp_type() == Field::CPPTYPE_BOOL) {
    bool flag = false;
    if (!absl::SimpleAtob(text, &flag)) return Invalid("expected true or false, not '", text, "'");
    reflection.SetBool(&message, &field, flag);
  } else if (field.cpp_type() == Field::CPPTYPE_INT32) {
    VT_ASSIGN_OR_RETURN(const int32_t number, ParseWhole<int32_t>(text));
    reflection.SetInt32(&message, &field, number);
  } else if (field.cpp_type() == Field::CPPTYPE_UINT32) {
    VT_ASSIGN_OR_RETURN(const uint32_t number, ParseWhole<uint32_t>(text));
    reflection.SetUInt32(&message, &field, number);
  } else {
    VT_ASSIGN_OR_RETURN(const double number, ParseNumber(text));
    reflection.SetDouble(&message, &field, number);
  }
  return absl::OkStatus();
}

std::string GetAsText(const Message& message, const Field& field) {
  const auto& reflection = *message.GetReflection();
  switch (field.cpp_type()) {
    case Field::CPPTYPE_STRING:
      return reflection.GetString(message, &field);
    case Field::CPPTYPE_ENUM: {
      const int number = reflection.GetEnumValue(message, &field);
      const EnumValueDescriptor* value = field.enum_type()->FindValueByNumber(number);
      return value == nullptr ? absl::StrCat(number) : ShortName(*value);
    }
    case Field::CPPTYPE_BOOL:
      return reflection.GetBool(message, &field) ? "true" : "false";
    case Field::CPPTYPE_INT32:
      return absl::StrCat(reflection.GetInt32(message, &field));
    case Field::CPPTYPE_UINT32:
      return absl::StrCat(reflection.GetUInt32(message, &field));
    default:
      return ShortestDecimal(reflection.GetDouble(message, &field));
  }
}

bool IsDefault(const Message& section, std::string_view name) {
  const Field& field = *section.GetDescriptor()->FindFieldByName(name);
  return GetAsText(section, field) == RuleOf(field).default_value();
}

bool IsChosen(const Message& section, std::string_view name) {
  const Field& field = *section.GetDescriptor()->FindFieldByName(name);
  return section.GetReflection()->HasField(section, &field) &&
         GetAsText(section, field) != RuleOf(field).default_value();
}

absl::Status Forbid(const Message& section, std::string_view key,
                    std::initializer_list<std::string_view> names, std::string_view why) {
  for (const std::string_view name : names) {
    if (IsChosen(section, name)) return Invalid(JoinKey(key, name), ": ", why);
  }
  return absl::OkStatus();
}

}  // namespace vtrain::spec
