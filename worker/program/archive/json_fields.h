// The small pieces of the file's JSON schema. All of these throw a std::exception on bad input.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include "worker/program/archive/graph.h"

namespace vtrain::program {

using Json = nlohmann::json;

// Its message is written for the user.
class Refusal : public std::runtime_error {
 public:
  template <typename... Pieces>
  explicit Refusal(const Pieces&... pieces) : std::runtime_error(absl::StrCat(pieces...)) {}
};

inline const std::string& TextOf(const Json& json) { return json.get_ref<const std::string&>(); }
inline const Json::array_t& ListOf(const Json& json) {
  return json.get_ref<const Json::array_t&>();
}
inline const Json::object_t& MapOf(const Json& json) {
  return json.get_ref<const Json::object_t&>();
}

// The schema writes a union as an object with one key.
const Json::object_t::value_type& ChoiceOf(const Json& json);
int64_t IntegerOf(const Json& json);
double RealOf(const Json& json);
DataType DataTypeOf(const Json& json);
Size SizeOf(const Json& json);
// From a tensor's metadata.
Value TensorOf(std::string name, const Json& meta);

}  // namespace vtrain::program
