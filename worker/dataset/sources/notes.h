#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace vtrain::dataset {

// What is suspicious about a dataset: one note for each topic, however often it comes up.
class Notes {
 public:
  void Add(std::string_view topic, std::string_view example) {
    auto found = topics_.find(topic);
    if (found == topics_.end()) found = topics_.emplace(topic, Cases{std::string(example)}).first;
    ++found->second.count;
  }

  // Each is like "no caption: a.mp4 and 3 more".
  std::vector<std::string> Lines() const {
    std::vector<std::string> lines;
    for (const auto& [topic, cases] : topics_) {
      std::string& line = lines.emplace_back(topic + ": " + cases.first);
      if (cases.count > 1) line += " and " + std::to_string(cases.count - 1) + " more";
    }
    return lines;
  }

 private:
  struct Cases {
    std::string first;
    int64_t count = 0;
  };

  std::map<std::string, Cases, std::less<>> topics_;
};

}  // namespace vtrain::dataset
