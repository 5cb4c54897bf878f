#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "server/launch/kubernetes/api_client.h"

namespace vtrain::server::kubernetes {

// Follows one kind of object: a list, then a watch from that list's version, and a new list
// whenever the watch has failed or its version has expired. Not thread-safe.
class Informer {
 public:
  struct Listener {
    // Whatever is not among these is gone.
    std::function<void(const std::vector<Json>& all)> on_list;
    std::function<void(const Json& object, bool gone)> on_change;
    // What was told may be out of date until the next list.
    std::function<void(const absl::Status&)> on_trouble;
  };

  // `path` ends in a query, such as a label selector.
  Informer(ApiClient& api, std::string path, Listener listener)
      : api_(api), path_(std::move(path)), listener_(std::move(listener)) {}

  absl::Status List(const std::stop_token& stop);
  // Call it after a list.
  void FollowUntil(const std::stop_token& stop);

 private:
  absl::Status Handle(const Json& event);

  ApiClient& api_;
  std::string path_;
  Listener listener_;
  std::string version_;  // Empty when a list is due.
};

// Pauses that double from a quarter of a second to five, with jitter.
class BackOff {
 public:
  Clock::duration Next();
  void Reset() { failures_ = 0; }

 private:
  int failures_ = 0;
};

}  // namespace vtrain::server::kubernetes
