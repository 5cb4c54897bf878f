#pragma once

#include <algorithm>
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

inline void RequireChoice(const std::string& key, const nlohmann::json& value,
                          const nlohmann::json& choices) {
  Require(std::find(choices.begin(), choices.end(), value) != choices.end(), key,
          "must be one of " + choices.dump() + ", not " + value.dump());
}

// Reads a model's config.json strictly. Errors are std::invalid_argument, starting with the key.
class ConfigReader {
 public:
  explicit ConfigReader(nlohmann::json config) : config_(std::move(config)) {}

  // A key that is absent or null leaves `value` as it is.
  template <typename T>
  void Read(const std::string& key, T& value) {
    known_.push_back(key);
    if (Has(key)) Convert(key, config_[key], value);
  }

  void ReadChoice(const std::string& key, std::string& value, const nlohmann::json& choices) {
    Read(key, value);
    RequireChoice(key, value, choices);
  }

  // For a key that follows from the others, or has one possible value, and so may only confirm it.
  void ReadDerived(const std::string& key, const nlohmann::json& derived) {
    nlohmann::json value = derived;
    Read(key, value);
    Require(value == derived, key, "must be " + derived.dump() + ", not " + value.dump());
  }

  // For a key that only the model's later users read. If present, it is copied into `carried`.
  template <typename T>
  void Carry(const std::string& key, nlohmann::json& carried) {
    T value{};
    Read(key, value);
    if (Has(key)) carried[key] = value;
  }

  void CarryLatentStatistics(int64_t channels, nlohmann::json& carried) {
    for (const char* key : {"latents_mean", "latents_std"}) {
      Carry<std::vector<double>>(key, carried);
      Require(!Has(key) || std::ssize(carried[key]) == channels, key,
              "needs " + std::to_string(channels) + " entries, one for each latent channel");
    }
  }

  bool Has(const std::string& key) const {
    return config_.contains(key) && !config_[key].is_null();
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

  static void Convert(const std::string& key, const nlohmann::json& from, std::string& to) {
    Require(from.is_string(), key, "expected text, not " + from.dump());
    to = from.get<std::string>();
  }

  static void Convert(const std::string& /*key*/, const nlohmann::json& from, nlohmann::json& to) {
    to = from;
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
