#include "worker/text/node.h"

#include <utility>

#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace vtrain::text {

Node::Node(const nlohmann::json& value, std::string place, int depth)
    : value_(&value), place_(std::move(place)), depth_(depth) {
  constexpr int kDeepest = 16;  // Readers recurse.
  if (depth > kDeepest) throw Error("is nested too deeply");
}

Node Node::operator[](const std::string& key) const {
  static const nlohmann::json absent;
  Expect(value_->is_object(), "an object");
  const auto found = value_->find(key);
  return {found == value_->end() ? absent : *found,
          place_.empty() ? key : absl::StrCat(place_, ".", key), depth_ + 1};
}

std::vector<Node> Node::Items() const {
  Expect(value_->is_array(), "a list");
  std::vector<Node> items;
  items.reserve(value_->size());
  for (const nlohmann::json& item : *value_) {
    items.push_back({item, absl::StrCat(place_, "[", items.size(), "]"), depth_ + 1});
  }
  return items;
}

std::vector<std::pair<std::string, Node>> Node::Entries() const {
  Expect(value_->is_object(), "an object");
  std::vector<std::pair<std::string, Node>> entries;
  entries.reserve(value_->size());
  for (const auto& item : value_->items()) {
    entries.emplace_back(item.key(),
                         Node(item.value(), absl::StrCat(place_, ".", item.key()), depth_ + 1));
  }
  return entries;
}

const std::string& Node::Text() const {
  Expect(value_->is_string(), "text");
  return value_->get_ref<const std::string&>();
}

bool Node::FlagOr(bool absent) const {
  if (is_null()) return absent;
  Expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

double Node::Number() const {
  Expect(value_->is_number(), "a number");
  return value_->get<double>();
}

int64_t Node::Index(int64_t limit) const {
  Expect(value_->is_number_integer(), "a whole number");
  const auto index = value_->get<int64_t>();
  if (index < 0 || index >= limit) {
    throw Error(absl::StrCat("must be from 0 to ", limit - 1, ", not ", value_->dump()));
  }
  return index;
}

std::invalid_argument Node::Error(std::string_view problem) const {
  return std::invalid_argument(
      Printable(absl::StrCat(place_, place_.empty() ? "" : ": ", problem)));
}

std::invalid_argument Node::Unsupported(std::string_view supported) const {
  return Error(absl::StrCat("'", Text(), "' is not supported, only ", supported));
}

void Node::Expect(bool holds, std::string_view what) const {
  if (holds) return;
  throw Error(
      absl::StrCat("expected ", what, ", but found ", is_null() ? "nothing" : value_->type_name()));
}

}  // namespace vtrain::text
