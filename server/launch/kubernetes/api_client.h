#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>
#include <nlohmann/json.hpp>

namespace vtrain::server::kubernetes {

using Json = nlohmann::json;
using Clock = std::chrono::steady_clock;

// The value at a JSON pointer such as "/metadata/name", or an empty one if it is not there.
const Json& At(const Json& object, const std::string& pointer);
std::string TextAt(const Json& object, const std::string& pointer);
int64_t NumberAt(const Json& object, const std::string& pointer);

// False if it was cut short.
bool Sleep(Clock::duration time, const std::stop_token& stop);

// What an HTTP status means here, with the message of the API's Status object. 410 is OUT_OF_RANGE,
// and whatever may pass by itself is UNAVAILABLE.
absl::Status StatusOfReply(int64_t code, const Json& body);

// Calls the Kubernetes API server as a service account. After a 429, all calls wait for as long as
// the server asked. Thread-safe.
class ApiClient {
 public:
  // `credentials` holds ca.crt and token. Both are read for each call, since the kubelet replaces
  // the token long before it expires.
  ApiClient(std::string url, std::filesystem::path credentials)
      : url_(std::move(url)), credentials_(std::move(credentials)) {}

  absl::StatusOr<Json> Call(const std::string& method, const std::string& path, const Json& body,
                            const std::stop_token& stop);
  // Passes on each event of a watch, until the server ends it or `on_event` fails.
  absl::Status Watch(const std::string& path,
                     const std::function<absl::Status(const Json&)>& on_event,
                     const std::stop_token& stop);

  static std::string Escape(std::string_view parameter);

 private:
  struct Exchange;
  absl::Status Perform(Exchange& exchange);

  std::string url_;
  std::filesystem::path credentials_;
  std::mutex mutex_;
  Clock::time_point throttled_until_;
};

}  // namespace vtrain::server::kubernetes
