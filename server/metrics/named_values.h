#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <google/protobuf/map.h>

namespace vtrain::server {

// The latest values under names that a recipe or a user chose. The first names to come are
// admitted for good, so that a job has a bounded number of series over its whole life.
class NamedValues {
 public:
  // The engine's names, such as `lr`, and all others each have this many places.
  static constexpr int kPlaces = 64;

  // A value stays for `lifetime` calls of Note, since some come only on some steps.
  explicit NamedValues(int64_t lifetime) : lifetime_(lifetime) {}

  void Note(const google::protobuf::Map<std::string, double>& values);
  std::map<std::string, double> Current() const;
  // How many of the last values had no place, or too long a name.
  int omitted() const { return omitted_; }

 private:
  struct Entry {
    double value;
    int64_t noted;
  };

  int& PlacesLeftFor(const std::string& name);

  int64_t lifetime_;
  int64_t notes_ = 0;
  std::map<std::string, Entry> entries_;
  int engine_places_ = kPlaces;
  int other_places_ = kPlaces;
  int omitted_ = 0;
};

}  // namespace vtrain::server
