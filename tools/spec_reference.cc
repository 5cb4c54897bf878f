// Reads the job spec's descriptor set on standard input, and prints the key tables of
// docs/job-spec.md from its comments and rules.
#include <iostream>
#include <set>
#include <string>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/descriptor.pb.h>

#include "common/spec_fields.h"
#include "common/text.h"

namespace vtrain::spec {
namespace {

using google::protobuf::Descriptor;

template <typename Described>
std::string CommentOf(const Described& described) {
  google::protobuf::SourceLocation location;
  described.GetSourceLocation(&location);
  absl::RemoveExtraAsciiWhitespace(&location.leading_comments);
  return absl::StrReplaceAll(location.leading_comments, {{"\n", " "}, {"|", "\\|"}});
}

std::string TypeOf(const Field& field) {
  if (field.enum_type() != nullptr) {
    return "`" + absl::StrJoin(Choices(*field.enum_type()), "`, `") + "`";
  }
  const v1::Rule& rule = RuleOf(field);
  std::string type = "integer";
  if (field.cpp_type() == Field::CPPTYPE_BOOL) type = "`true`, `false`";
  if (field.cpp_type() == Field::CPPTYPE_DOUBLE) type = "number";
  if (field.cpp_type() == Field::CPPTYPE_STRING) type = rule.path() ? "path" : "text";
  if (field.message_type() != nullptr) type = IsStruct(field) ? "map" : "section";
  if (rule.has_min()) type += " ≥ " + ShortestDecimal(rule.min());
  if (rule.has_above()) type += " > " + ShortestDecimal(rule.above());
  if (rule.has_max()) type += ", ≤ " + ShortestDecimal(rule.max());
  if (rule.has_below()) type += ", < " + ShortestDecimal(rule.below());
  return field.is_repeated() ? "list: " + type : type;
}

std::string DefaultOf(const Field& field) {
  const v1::Rule& rule = RuleOf(field);
  if (rule.required()) return "required";
  return rule.has_default_value() ? "`" + rule.default_value() + "`" : "";
}

void PrintSection(const Descriptor& type, const std::string& key, bool may_change,
                  std::set<const Descriptor*>& printed) {
  std::cout << "\n### " << (key.empty() ? "Top level" : "`" + key + "`") << "\n\n"
            << CommentOf(type) << "\n\n"
            << "| Key | Type | Default | May change | Meaning |\n|---|---|---|---|---|\n";
  const auto changes = [&](const Field& field) { return may_change || RuleOf(field).may_change(); };
  for (const Field* field : FieldsOf(type)) {
    std::cout << "| `" << field->name() << "` | " << TypeOf(*field) << " | " << DefaultOf(*field)
              << " | " << (changes(*field) ? "yes" : "") << " | " << CommentOf(*field) << " |\n";
  }
  for (const Field* field : FieldsOf(type)) {
    if (!IsSection(*field) || !printed.insert(field->message_type()).second) continue;
    PrintSection(*field->message_type(),
                 JoinKey(key, field->name()) + (field->is_repeated() ? "[]" : ""), changes(*field),
                 printed);
  }
}

}  // namespace
}  // namespace vtrain::spec

int main() {
  google::protobuf::FileDescriptorSet files;
  if (!files.ParseFromIstream(&std::cin)) return 1;
  google::protobuf::DescriptorPool pool;
  for (const auto& file : files.file()) pool.BuildFile(file);
  std::set<const google::protobuf::Descriptor*> printed;
  vtrain::spec::PrintSection(*pool.FindMessageTypeByName("vtrain.v1.JobSpec"), "", false, printed);
}
