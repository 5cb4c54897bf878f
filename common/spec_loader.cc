#include "common/spec_loader.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <span>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <google/protobuf/struct.pb.h>
#include <yaml-cpp/yaml.h>

#include "common/nearest.h"
#include "common/spec_fields.h"
#include "common/spec_limits.h"
#include "common/status.h"
#include "common/text.h"
#include "common/yaml_file.h"

namespace vtrain::spec {
namespace {

namespace fs = std::filesystem;
using google::protobuf::Struct;
using google::protobuf::Value;

absl::StatusOr<const Field*> FindField(const Message& message, const std::string& name) {
  std::vector<std::string> known;
  for (const Field* field : FieldsOf(*message.GetDescriptor())) {
    if (field->name() == name || field->json_name() == name) return field;
    known.emplace_back(field->name());
  }
  return Invalid("unknown key; did you mean '", Nearest(name, known), "'?");
}

Value ScalarValue(const YAML::Node& node) {
  Value value;
  const std::string& text = node.Scalar();
  const bool plain = node.Tag() == "?";
  double number = 0;
  if (plain && (absl::EqualsIgnoreCase(text, "true") || absl::EqualsIgnoreCase(text, "false"))) {
    value.set_bool_value(absl::EqualsIgnoreCase(text, "true"));
  } else if (plain && absl::SimpleAtod(text, &number) && std::isfinite(number)) {
    value.set_number_value(number);
  } else {
    value.set_string_value(ValidUtf8(text));
  }
  return value;
}

// Turns YAML nodes into fields. Its errors start with the key, whose origin it has recorded.
class Parser {
 public:
  Parser(LoadedSpec& loaded, fs::path base) : loaded_(loaded), base_(std::move(base)) {}

  absl::Status ParseFile(const YAML::Node& root) { return ParseSection(root, "", loaded_.spec); }

  absl::Status Override(const std::string& assignment) {
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos || equals == 0) return Invalid("expected KEY=VALUE");
    const std::vector<std::string> names = absl::StrSplit(
        absl::StrReplaceAll(assignment.substr(0, equals), {{"[", "."}, {"]", ""}}), '.');
    overriding_ = true;
    return Override(names, assignment.substr(equals + 1), "", loaded_.spec);
  }

 private:
  absl::Status Record(const YAML::Node& node, const std::string& key, const YAML::Node& value) {
    loaded_.origins[key] =
        overriding_ ? "--set" : absl::StrCat(loaded_.origins[""], ":", node.Mark().line + 1);
    if (std::ranges::count(key, '.') + std::ranges::count(key, '[') >= kMaxDepth) {
      return Invalid(key, ": ", kTooDeep);
    }
    // Aliases let a small file describe an endless or enormous value.
    expanded_bytes_ += key.size() + value.Scalar().size();
    return expanded_bytes_ > kMaxBytes ? Invalid(key, ": ", kTooLarge) : absl::OkStatus();
  }

  // Calls parse(name, key, value) for each entry of a map.
  template <typename Parse>
  absl::Status ForEachEntry(const YAML::Node& map, const std::string& parent, const Parse& parse) {
    if (map.IsNull()) return absl::OkStatus();
    if (!map.IsMap()) {
      return Invalid(parent, parent.empty() ? "" : ": ", "expected keys and values (key: value)");
    }
    std::set<std::string> seen;
    for (const auto& entry : map) {
      const std::string name = ValidUtf8(entry.first.Scalar());
      const std::string key = JoinKey(parent, name.empty() ? "''" : name);
      VT_RETURN_IF_ERROR(Record(entry.first, key, entry.second));
      if (!seen.insert(name).second) return Invalid(key, ": is set twice");
      VT_RETURN_IF_ERROR(parse(name, key, entry.second));
    }
    return absl::OkStatus();
  }

  absl::Status ParseSection(const YAML::Node& map, const std::string& parent, Message& message) {
    std::set<const Field*> seen;  // A field has two spellings.
    return ForEachEntry(map, parent, [&](auto& name, auto& key, auto& node) -> absl::Status {
      VT_ASSIGN_OR_RETURN(const Field* field, About(key, FindField(message, name)));
      if (!seen.insert(field).second) return Invalid(key, ": is set twice");
      return ParseField(node, key, *field, message);
    });
  }

  absl::Status ParseField(const YAML::Node& node, const std::string& key, const Field& field,
                          Message& message) {
    const auto& reflection = *message.GetReflection();
    reflection.ClearField(&message, &field);
    if (field.is_repeated()) return ParseList(node, key, field, message);
    if (IsStruct(field)) return ParseStruct(node, key, MutableStruct(message, field));
    if (IsSection(field)) {
      if (node.IsNull() && RuleOf(field).opt_in()) return absl::OkStatus();
      return ParseSection(node, key, *reflection.MutableMessage(&message, &field));
    }
    VT_ASSIGN_OR_RETURN(const std::string text, About(key, ScalarText(node, field)));
    return About(key, SetFromText(message, field, text));
  }

  absl::Status ParseList(const YAML::Node& list, const std::string& key, const Field& field,
                         Message& message) {
    const auto& reflection = *message.GetReflection();
    if (list.IsScalar() && !IsSection(field)) {
      VT_ASSIGN_OR_RETURN(std::string text, About(key, ScalarText(list, field)));
      reflection.AddString(&message, &field, std::move(text));
      return absl::OkStatus();
    }
    if (!list.IsSequence() && !list.IsNull()) {
      return Invalid(key, ": expected a list, with '- ' before each entry");
    }
    for (const YAML::Node& item : list) {
      const std::string item_key = IndexKey(key, reflection.FieldSize(message, &field));
      VT_RETURN_IF_ERROR(Record(item, item_key, item));
      if (IsSection(field)) {
        VT_RETURN_IF_ERROR(ParseSection(item, item_key, *reflection.AddMessage(&message, &field)));
      } else {
        VT_ASSIGN_OR_RETURN(std::string text, About(item_key, ScalarText(item, field)));
        reflection.AddString(&message, &field, std::move(text));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ParseStruct(const YAML::Node& map, const std::string& parent, Struct& fields) {
    return ForEachEntry(map, parent, [&](auto& name, auto& key, auto& node) {
      return ParseValue(node, key, (*fields.mutable_fields())[name]);
    });
  }

  absl::Status ParseValue(const YAML::Node& node, const std::string& key, Value& value) {
    value.set_null_value(google::protobuf::NULL_VALUE);
    if (node.IsScalar()) value = ScalarValue(node);
    if (node.IsMap()) return ParseStruct(node, key, *value.mutable_struct_value());
    if (!node.IsSequence()) return absl::OkStatus();
    auto& list = *value.mutable_list_value();
    for (const YAML::Node& item : node) {
      const std::string item_key = IndexKey(key, list.values_size());
      VT_RETURN_IF_ERROR(Record(item, item_key, item));
      VT_RETURN_IF_ERROR(ParseValue(item, item_key, *list.add_values()));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> ScalarText(const YAML::Node& node, const Field& field) const {
    if (node.IsNull()) return Invalid("has no value");
    if (!node.IsScalar()) return Invalid("expected a single value");
    const std::string text = RuleOf(field).path() ? Absolute(node.Scalar()) : node.Scalar();
    if (ValidUtf8(text) != text) return Invalid("'", ValidUtf8(text), "' is not UTF-8 text");
    return text;
  }

  std::string Absolute(std::string path) const {
    if (path.empty() || absl::StrContains(path, "://")) return path;
    if (path.starts_with("~/")) path.replace(0, 1, Environment("HOME"));
    fs::path absolute = base_ / path;
    // Only the file system knows where ".." leads after a link.
    std::error_code error;
    if (absl::StrContains(path, "..")) absolute = fs::weakly_canonical(absolute, error);
    absolute = error ? base_ / path : absolute.lexically_normal();
    return absolute.has_filename() ? absolute : absolute.parent_path();
  }

  static Struct& MutableStruct(Message& message, const Field& field) {
    return google::protobuf::DownCastMessage<Struct>(
        *message.GetReflection()->MutableMessage(&message, &field));
  }

  absl::Status Override(std::span<const std::string> names, const std::string& text,
                        const std::string& parent, Message& message) {
    std::string key = JoinKey(parent, names[0]);
    VT_ASSIGN_OR_RETURN(const Field* field, About(key, FindField(message, names[0])));
    if (names.size() == 1) {
      VT_RETURN_IF_ERROR(Record({}, key, {}));
      const bool is_text = field->cpp_type() == Field::CPPTYPE_STRING && !field->is_repeated();
      return ParseField(is_text ? YAML::Node(text) : YAML::Load(text), key, *field, message);
    }
    if (IsStruct(*field) && names.size() == 2) {
      key = JoinKey(key, names[1]);
      VT_RETURN_IF_ERROR(Record({}, key, {}));
      return ParseValue(YAML::Load(text), key,
                        (*MutableStruct(message, *field).mutable_fields())[ValidUtf8(names[1])]);
    }
    if (!IsSection(*field)) return Invalid(key, ": has no key '", names.back(), "' to set");
    const auto& reflection = *message.GetReflection();
    if (!field->is_repeated()) {
      return Override(names.subspan(1), text, key, *reflection.MutableMessage(&message, field));
    }
    int index = 0;
    const int size = reflection.FieldSize(message, field);
    if (names.size() < 3 || !absl::SimpleAtoi(names[1], &index) || index < 0 || index > size) {
      return Invalid(key, ": is a list of ", size, "; name a key of one entry, as in ", key, "[0].",
                     field->message_type()->field(0)->name());
    }
    if (index == size) reflection.AddMessage(&message, field);
    return Override(names.subspan(2), text, IndexKey(key, index),
                    *reflection.MutableRepeatedMessage(&message, field, index));
  }

  LoadedSpec& loaded_;
  fs::path base_;
  bool overriding_ = false;
  size_t expanded_bytes_ = 0;
};

}  // namespace

absl::Status LoadedSpec::Locate(const absl::Status& error) const {
  if (!absl::IsInvalidArgument(error)) return error;
  std::string key(error.message().substr(0, error.message().find(": ")));
  while (!key.empty() && !origins.contains(key)) {
    const size_t last = key.find_last_of(".[");
    key.resize(last == std::string::npos ? 0 : last);
  }
  return About(origins.at(key), error);
}

absl::StatusOr<LoadedSpec> Load(const fs::path& file, const std::vector<std::string>& overrides) {
  VT_ASSIGN_OR_RETURN(const YAML::Node root, ReadYaml(file));
  LoadedSpec loaded{.origins = {{"", file.string()}}};
  Parser parser(loaded, fs::weakly_canonical(fs::absolute(file).parent_path()));
  VT_RETURN_IF_ERROR(loaded.Locate(parser.ParseFile(root)));
  for (const std::string& assignment : overrides) {
    try {
      VT_RETURN_IF_ERROR(About("--set " + assignment, parser.Override(assignment)));
    } catch (const YAML::Exception& error) {
      return Invalid("--set ", assignment, ": not valid YAML: ", error.msg);
    }
  }
  return loaded;
}

}  // namespace vtrain::spec
