#pragma once

#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "common/nearest.h"

namespace vtrain::models {

inline void Require(bool holds, const std::string& key, const std::string& problem) {
  if (!holds) throw std::invalid_argument(key + ": " + problem);
}

// Reads a model's config.json strictly. Errors are std::invalid_argument, starting with the key.
class ConfigReader {
 public:
  explicit ConfigReader(nlohmann::json config) : config_(std::move(config)) {}

  // A key that is absent or null leaves `value` as it is.
  template <typename T>
  void Read(const std::string& key, T& value) {
    known_.push_back(key);
    if (config_.contains(key) && !config_[key].is_null()) Convert(key, config_[key], value);
  }

  // Call after the last Read. Keys that start with an underscore are the writer's own notes.
  void RefuseUnknownKeys() const {
    for (const auto& item : config_.items()) {
      const std::string& key = item.key();
      Require(key.starts_with('_') || std::ranges::find(known_, key) != known_.end(), key,
              "unknown key; did you mean '" + Nearest(key, known_) + "'?");
    }
  }

 private:
  static void Convert(const std::string& key, const nlohmann::json& from, double& to) {
    Require(from.is_number(), key, "expected a number, not " + from.dump());
    to = from.get<double>();
  }

  static void Convert(const std::string& key, const nlohmann::json& from, int64_t& to) {
    constexpr double kLargest = 1 << 20;
    const double number = from.is_number() ? from.get<double>() : 0;
    Require(number >= 1 && number <= kLargest && number == std::floor(number), key,
            "expected a whole number from 1 to 1048576, not " + from.dump());
    to = static_cast<int64_t>(number);
  }

  static void Convert(const std::string& key, const nlohmann::json& from, bool& to) {
    Require(from.is_boolean(), key, "expected true or false, not " + from.dump());
    to = from.get<bool>();
  }

  template <typename T>
  static void Convert(const std::string& key, const nlohmann::json& from, std::vector<T>& to) {
    Require(from.is_array(), key, "expected a list, not " + from.dump());
    to.clear();
    for (const nlohmann::json& item : from) {
      T element{};
      Convert(key, item, element);
      to.push_back(element);
    }
  }

  nlohmann::json config_;
  std::vector<std::string> known_;
};

}  // namespace vtrain::models
