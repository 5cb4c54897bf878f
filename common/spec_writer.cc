#include "common/spec_writer.h"

#include <map>

#include <google/protobuf/struct.pb.h>
#include <yaml-cpp/yaml.h>

#include "common/spec_fields.h"
#include "common/text.h"

namespace vtrain::spec {
namespace {

using google::protobuf::Struct;
using google::protobuf::Value;

// YAML 1.1 readers, PyYAML among them, take 1e-06 for a string.
std::string WithPoint(std::string number) {
  const size_t exponent = number.find('e');
  if (exponent != std::string::npos && number.find('.') == std::string::npos) {
    number.insert(exponent, ".0");
  }
  return number;
}

void Emit(YAML::Emitter& out, const Struct& fields);

void Emit(YAML::Emitter& out, const Value& value) {
  if (value.has_number_value()) {
    out << WithPoint(ShortestDecimal(value.number_value()));
  } else if (value.has_string_value()) {
    out << YAML::DoubleQuoted << value.string_value();
  } else if (value.has_bool_value()) {
    out << value.bool_value();
  } else if (value.has_struct_value()) {
    Emit(out, value.struct_value());
  } else if (value.has_list_value()) {
    out << YAML::Flow << YAML::BeginSeq;
    for (const Value& item : value.list_value().values()) Emit(out, item);
    out << YAML::EndSeq;
  } else {
    out << YAML::LowerNull << YAML::Null;
  }
}

void Emit(YAML::Emitter& out, const Struct& fields) {
  out << YAML::BeginMap;
  for (const auto& [name, value] :
       std::map<std::string, Value>(fields.fields().begin(), fields.fields().end())) {
    Emit(out << name, value);
  }
  out << YAML::EndMap;
}

void EmitSection(YAML::Emitter& out, const Message& message);

void EmitField(YAML::Emitter& out, const Message& message, const Field& field) {
  const auto& reflection = *message.GetReflection();
  if (field.is_repeated()) {
    out << YAML::BeginSeq;
    for (int i = 0; i < reflection.FieldSize(message, &field); ++i) {
      if (IsSection(field)) {
        EmitSection(out, reflection.GetRepeatedMessage(message, &field, i));
      } else {
        out << YAML::DoubleQuoted << reflection.GetRepeatedString(message, &field, i);
      }
    }
    out << YAML::EndSeq;
  } else if (IsStruct(field)) {
    Emit(out, google::protobuf::DownCastMessage<Struct>(reflection.GetMessage(message, &field)));
  } else if (IsSection(field)) {
    EmitSection(out, reflection.GetMessage(message, &field));
  } else if (field.cpp_type() == Field::CPPTYPE_STRING) {
    out << YAML::DoubleQuoted << GetAsText(message, field);
  } else {
    const std::string text = GetAsText(message, field);
    out << (field.cpp_type() == Field::CPPTYPE_DOUBLE ? WithPoint(text) : text);
  }
}

void EmitSection(YAML::Emitter& out, const Message& message) {
  std::vector<const Field*> present;
  message.GetReflection()->ListFields(message, &present);
  out << YAML::BeginMap;
  for (const Field* field : present) EmitField(out << std::string(field->name()), message, *field);
  out << YAML::EndMap;
}

}  // namespace

std::string ToYaml(const v1::JobSpec& spec) {
  YAML::Emitter out;
  EmitSection(out, spec);
  return std::string(out.c_str()) + "\n";
}

}  // namespace vtrain::spec
