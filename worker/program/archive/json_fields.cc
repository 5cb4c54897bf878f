#include "worker/program/archive/json_fields.h"

#include <limits>

namespace vtrain::program {

const Json::object_t::value_type& ChoiceOf(const Json& json) {
  if (MapOf(json).size() != 1) throw std::invalid_argument("a choice must have one key");
  return *MapOf(json).begin();
}

int64_t IntegerOf(const Json& json) {
  const bool huge =
      json.is_number_unsigned() && json.get<uint64_t>() > std::numeric_limits<int64_t>::max();
  if (!json.is_number_integer() || huge) throw std::invalid_argument("expected an integer");
  return json.get<int64_t>();
}

double RealOf(const Json& json) {
  if (json == "Infinity") return std::numeric_limits<double>::infinity();
  if (json == "-Infinity") return -std::numeric_limits<double>::infinity();
  return json == "NaN" ? std::numeric_limits<double>::quiet_NaN() : json.get<double>();
}

DataType DataTypeOf(const Json& json) {
  const int64_t number = IntegerOf(json);
  if (number < 1 || number > static_cast<int64_t>(DataType::kBFloat16)) {
    throw Refusal("8-bit floats and wide unsigned integers are not supported");
  }
  return static_cast<DataType>(number);
}

Size SizeOf(const Json& json) {
  const auto& [kind, content] = ChoiceOf(json);
  if (kind != "as_int") return {.expression = TextOf(content.at("expr_str"))};
  if (IntegerOf(content) < 0) throw std::invalid_argument("a size is negative");
  return {.fixed = IntegerOf(content)};
}

Value TensorOf(std::string name, const Json& meta) {
  constexpr int kStrided = 7;
  if (IntegerOf(meta.at("layout")) != kStrided) throw Refusal(name, " is a sparse tensor");
  Value value{.name = std::move(name), .is_tensor = true, .type = DataTypeOf(meta.at("dtype"))};
  for (const Json& size : ListOf(meta.at("sizes"))) value.sizes.push_back(SizeOf(size));
  return value;
}

}  // namespace vtrain::program
