#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

namespace vtrain::text {

// A value in tokenizer.json that knows its place there. One of the wrong type throws
// std::invalid_argument, starting with that place.
class Node {
 public:
  explicit Node(const nlohmann::json& document) : value_(&document) {}

  // An absent key gives null.
  Node operator[](const std::string& key) const;
  std::vector<Node> Items() const;
  std::vector<std::pair<std::string, Node>> Entries() const;

  bool is_null() const { return value_->is_null(); }
  bool is_text() const { return value_->is_string(); }
  bool is_list() const { return value_->is_array(); }
  const std::string& Text() const;
  std::string TextOr(const std::string& absent) const { return is_null() ? absent : Text(); }
  bool FlagOr(bool absent) const;
  double Number() const;
  // From 0 to `limit` - 1.
  int64_t Index(int64_t limit) const;

  std::invalid_argument Error(std::string_view problem) const;
  // For text that is none of the `supported` choices.
  std::invalid_argument Unsupported(std::string_view supported) const;

 private:
  Node(const nlohmann::json& value, std::string place, int depth);
  void Expect(bool holds, std::string_view what) const;

  const nlohmann::json* value_;
  std::string place_;
  int depth_ = 0;
};

}  // namespace vtrain::text
